//! Connections into and out of the sandbox.

use std::io::Read;
use std::os::unix::net::UnixListener;

use super::*;

/// Answers every connection with a page. Prints its port once it is listening.
const SERVER: &str = r#"perl -MIO::Socket::INET -e '$| = 1; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 5);
    print "listening on ", $s->sockport, "\n"; open F, ">port"; print F $s->sockport, "\n"; close F;
    while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nthe page\n"; close $c }'"#;

#[test]
fn a_server_is_reached_by_the_next_command_and_by_the_user() {
    let model = Model::start([
        background(SERVER),
        task("wait", json!({"until": "listening on"})),
        run("sleep 0.1; curl -sS localhost:$(cat port)"),
    ]);
    let scene = project(&model);
    let mut script = scene.script();
    script.send("go").until("Done.");
    has!(model.results()[2], "the page\n"; ! "Sandbox:");
    let address = ("127.0.0.1", scene.pid("port") as u16);
    let mut browser = std::net::TcpStream::connect(address).unwrap();
    browser.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    browser.read_to_string(&mut page).unwrap();
    has!(page, "the page");
    script.finish();
    assert!(std::net::TcpStream::connect(address).is_err());
}

#[test]
fn ports_are_shared_as_far_as_descriptors_allow_and_the_model_hears_of_the_rest() {
    let mut listeners: Vec<_> = (0..33).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    listeners.sort_by_key(|listener| listener.local_addr().unwrap().port());
    let highest = serve_on(listeners.pop().unwrap(), |_| b"the page\n".into());
    let under = |limit: &str| {
        let model = Model::start([run(&format!("curl -sS localhost:{highest}; ulimit -n"))]);
        let scene = project(&model).flags(&["--set", &format!("sandbox-hosts=localhost:{highest}")]);
        let script = format!("ulimit {limit}; exec \"$@\" </dev/null");
        let mut shell = scene.program("sh");
        let output =
            shell.args(["-c", &script, "sh", PERI, "exec", "go"]).args(&scene.flags).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        model.results().remove(0)
    };
    has!(under("-n 256"), "More than 32 local ports are open"; ! "the page");
    has!(under("-Sn 256"), "the page\n256\n"; ! "local ports");
}

#[test]
fn no_socket_or_process_outside_is_reached() {
    let connect = |path: &str| {
        format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or die' {path}")
    };
    let mut neighbour = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let lines = [
        connect("service.sock"),
        connect("~/.cache/agent.sock"),
        connect("../tmp/tmux.sock"),
        format!("kill {}", neighbour.id()),
    ];
    let lines = lines.each_ref().map(String::as_str);
    let own = r#"perl -MIO::Socket::UNIX -e '$p = "$ENV{TMPDIR}/own.sock"; $s = IO::Socket::UNIX->new(Local => $p, Listen => 1); IO::Socket::UNIX->new(Peer => $p) or die'"#;
    for is_old_kernel in [false, true] {
        let model = Model::start([attempts(&lines), run(own)]);
        let scene =
            if is_old_kernel { project(&model).env("PERI_OLD_LANDLOCK", "1") } else { project(&model) };
        scene.sh("mkdir ../home/.cache");
        let _sockets = ["work/service.sock", "home/.cache/agent.sock", "tmp/tmux.sock"]
            .map(|path| UnixListener::bind(scene.root.join(path)).unwrap());
        scene.exec();
        assert_all(&model.results()[0], "no", &lines);
        has!(model.results()[1], "Exit Code: 0");
    }
    assert!(neighbour.try_wait().unwrap().is_none());
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn unattended_a_connection_is_refused_with_its_setting_and_counted() {
    let [allowed, refused] = [(); 2].map(|()| serve(|_| b"private\n".into()));
    let model = Model::start([
        run(&format!("curl -sS localhost:{allowed}")),
        run(&format!("curl -sS localhost:{refused}; curl -sS localhost:{refused}")),
        run("curl -sS https://registry.invalid/"),
        run("curl -sS --noproxy '*' https://registry.invalid/"),
        run("cat /proc/net/dev"),
    ]);
    let scene = project(&model).flags(&["--set", &format!("sandbox-hosts=localhost:{allowed}")]);
    has!(scene.peri(&["exec", "--json", "go"], "").stdout, r#"{"type":"idle","outcome":"done","refused":2}"#);
    let results = model.results();
    has!(results[0], "private");
    has!(results[1], format!("--set sandbox-hosts='localhost:{refused}'"); ! "private");
    has!(results[2], "403", "--set sandbox-hosts='registry.invalid'");
    has!(results[3], "Only programs that use the HTTP proxy");
    assert_eq!(
        results[4].lines().filter(|line| line.contains(": ") && line.contains("    0")).count(),
        1,
        "{}",
        results[4]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_connection_waits_for_the_answer_past_its_timeout_and_the_grant_can_be_removed() {
    let port = serve(|_| b"rows\n".into());
    let fetch = || run(&format!("echo >>runs; curl -sS localhost:{port}; curl -sS localhost:{port}"));
    let model = Model::start([fetch().with(json!({"timeout_seconds": 2})), fetch(), fetch()]);
    let scene = project(&model);
    let mut tui = scene.tui();
    has!(
        tui.keys("go\r").wait_for_question(),
        "Allow connection?",
        format!("localhost:{port}"),
        "until peri exits"
    );
    // The timeout has to pass while the question is open.
    std::thread::sleep(std::time::Duration::from_millis(2200));
    tui.keys("y");
    model.request(1);
    tui.wait_until("the second command", |seen| seen.text().contains("exit 0"));
    tui.wait_for_question();
    tui.keys("a").wait_for("Done.");
    assert!(model.results().iter().all(|result| result.starts_with("rows\nrows\n")), "{:?}", model.results());
    assert_eq!(scene.read("runs"), "\n\n\n");

    model.add([fetch()]);
    has!(
        scene.plain(&format!("/sandbox\n/sandbox remove localhost:{port}\ngo")),
        "this project",
        "nobody can be asked"
    );
}

#[test]
fn the_proxy_tunnels_and_goes_through_the_users_own() {
    let server = serve(|line| format!("server got {line}\n").into());
    let upstream = serve(|line| format!("proxy got {line}\n").into());
    let model = Model::start([
        run(&format!("curl -sS --noproxy '' --proxytunnel localhost:{server}/tunnelled")),
        run("curl -sS http://registry.invalid/index"),
    ]);
    let hosts = format!("sandbox-hosts=['localhost:{server}', '*.invalid']");
    project(&model)
        .env("HTTP_PROXY", &format!("http://127.0.0.1:{upstream}"))
        .flags(&["--set", &hosts])
        .exec();
    has!(model.results()[0], "server got GET /tunnelled");
    has!(model.results()[1], "proxy got GET http://registry.invalid/index");
}
