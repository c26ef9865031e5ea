//! `--container` and `--remote podman://`, on real Podman.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::files::{edit, read, write};
use crate::support::podman::*;
use crate::support::*;

/// A command that ignores polite signals and has a child in a group of its own. The child's `sleep` is given `number`.
fn stubborn(number: u32) -> String {
    format!("trap '' TERM HUP; timeout 9000 sleep {number} & echo rea''dy; wait")
}

/// Which of the `stubborn` commands from 7001 to 7009 are running in `container`.
fn sleepers(scene: &Scene, container: &str) -> Vec<u32> {
    let listing =
        podman(scene, &["exec", container, "/bin/sh", "-c", "grep -a '' /proc/[0-9]*/cmdline; true"]);
    let is_running = |number: &u32| {
        let lines = listing.replace('\0', "\n");
        lines.lines().any(|word| word.rsplit(':').next() == Some(&number.to_string()))
    };
    (7001..7010).filter(is_running).collect()
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn commands_run_inside_on_the_workspace_and_a_turn_can_be_undone() {
    for (image, system) in IMAGES.into_iter().zip(["BusyBox tools", "Debian"]) {
        let model = Model::start([
            run("printf '%s\\n' \"it's\" 'é\n$HOME' >&2; pwd; cat note; echo made >new; env; exit 125"),
            run("tty; stty size; exit 4").with(json!({"tty": true})),
            edit("note", "seen", "changed"),
            write("/tmp/script", "echo from-the-container\x10\x11\n"),
            run("sh /tmp/script; ln -s ../home/private link; cat note"),
            read("link"),
            read("../home/private"),
            run("touch ran").with(json!({"dir_path": "gone"})),
            run("true").with(json!({"keep_running": true})),
        ]);
        let scene = in_image(Scene::trusting(&model), image)
            .env("OPENAI_API_KEY", "short")
            .env("MY_TOKEN", "hunter2")
            .env("ftp_proxy", "http://me:hunter2@127.0.0.1:1");
        scene.write("note", "seen\n");
        scene.write("../home/private", "the host's");
        let printed = scene.plain("go\n/undo");
        let results = model.results();
        has!(results[0], format!("it's\né\n$HOME\n{}\nseen\n", scene.work.display()), "Exit Code: 125"; ! "short", "MY_TOKEN", "ftp_proxy");
        has!(results[1], "/dev/pts/", "40 120", "Exit Code: 4");
        has!(results[4], "from-the-container", "changed");
        results[5..7].iter().for_each(|result| has!(result, "does not exist"));
        has!(results[7], "could not be entered");
        has!(results[8], "nothing can outlive peri here");
        has!(model.last().said_by("system")[0], format!("{image} (a container)"), system);
        assert_eq!((scene.read("note"), scene.files("work").len()), ("seen\n".into(), 1), "{printed}");
        assert_eq!(containers(&scene), [""; 0]);
    }
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn new_files_belong_to_a_user_who_is_not_root() {
    const USER: u32 = 4321;
    let scene = in_image(Scene::new(), IMAGES[1]);
    let [setpriv, podman] =
        ["setpriv", "podman"].map(|name| which::which(name).unwrap().display().to_string());
    let as_user = |id| [format!("--reuid={id}"), format!("--regid={id}"), "--clear-groups".into()];
    // As with Docker's daemon, the engine has rights that the user lacks.
    let path = std::env::var("PATH").unwrap();
    scene.write_program(
        "../engines/podman",
        &format!("PATH='{path}' exec {setpriv} {} {podman} \"$@\"", as_user(0).join(" ")),
    );
    scene.sh(&format!("PATH='{path}'; cp {PERI} ..; chown -R {USER}:{USER} .."));
    let mut command = scene.program(&setpriv);
    command.args(as_user(USER)).args(["--inh-caps=+setuid,+setgid", "--ambient-caps=+setuid,+setgid"]);
    let script = std::fs::File::open(scene.write("../script", "!touch new ~/own && id -un")).unwrap();
    let output = command.args(["../peri", "--plain"]).args(&scene.flags).stdin(script).output().unwrap();
    has!(String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), "peri\n[exit 0");
    let made = scene.work.join("new").metadata().unwrap();
    assert_eq!((made.uid(), made.gid()), (USER, USER));
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn the_shells_inside_can_be_chosen_and_auto_asks() {
    let model = Model::start([run("cat note"), run("touch new")]);
    let scene = with_engine(Scene::new().with_model(&model), "docker").flags(&["--container", IMAGES[1]]);
    scene.write("note", "read unasked");
    let printed = scene.plain("/shell\n/shell use dash\n!echo $0\n/shell use /bin/zsh\ngo");
    has!(
        printed,
        "* Automatic (Bash)",
        "Dash",
        "/usr/bin/dash\n[exit 0",
        "no shell matches",
        "--approve all trusts it"
    );
    has!(model.results()[0], "read unasked");
    assert!(!scene.exists("new"));
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn timeouts_cancels_and_peris_death_end_commands_and_remove_only_a_throw_away_container() {
    for (image, is_throw_away) in IMAGES.into_iter().flat_map(|image| [(image, true), (image, false)]) {
        let ready = || task("wait", json!({"until": "ready"}));
        let in_terminal = |number| background(&stubborn(number)).with(json!({"tty": true}));
        let model = Model::start([
            run(&stubborn(7001)).with(json!({"timeout_seconds": 3})),
            background(&stubborn(7002)),
            ready(),
            task("cancel", json!({})),
            in_terminal(7003),
            ready(),
            task("cancel", json!({})),
            run("(sleep 7004 &); echo hi"),
            background(&stubborn(7005)),
            ready(),
            in_terminal(7006),
            ready(),
        ]);
        let scene = with_engine(Scene::trusting(&model), "podman");
        let running = (!is_throw_away).then(|| Running::start(&scene, image));
        let scene = match &running {
            Some(running) => scene.flags(&["--remote", &format!("podman://{}/app", running.name)]),
            None => scene.flags(&["--container", image]),
        };
        let mut script = scene.script();
        script.send("go").until("Done.");
        has!(model.results()[0], "timed out");
        has!(model.results()[7], "hi\n", "now the job");
        let name =
            running.as_ref().map_or_else(|| containers(&scene).remove(0), |running| running.name.clone());
        eventually("the stopped commands to end", PATIENCE, || sleepers(&scene, &name) == [7004, 7005, 7006]);
        script.kill();
        match running {
            Some(_running) => eventually("the jobs to end", PATIENCE, || sleepers(&scene, &name).is_empty()),
            None => eventually("the container to go", PATIENCE, || containers(&scene).is_empty()),
        }
    }
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn a_throw_away_container_that_is_removed_is_replaced() {
    let look = || run("ls /tmp/inside kept");
    let model = Model::start([run("touch /tmp/inside kept"), say("One."), look(), look()]);
    let scene = in_image(Scene::trusting(&model), IMAGES[0]);
    let mut script = scene.script();
    script.send("go").until("One.");
    let name = containers(&scene).remove(0);
    podman(&scene, &["rm", "--force", "--time=0", &name]);
    let names_it = |process: std::fs::DirEntry| {
        std::fs::read_to_string(process.path().join("cmdline")).is_ok_and(|words| words.contains(&name))
    };
    eventually("the engine's client to end", PATIENCE, || {
        !std::fs::read_dir("/proc").unwrap().flatten().any(names_it)
    });
    script.send("again").until("Done.");
    has!(model.results()[1], "peri has started a new one");
    has!(model.results()[2], "kept\n", "No such file");
    script.kill();
    eventually("the container to go", PATIENCE, || containers(&scene).is_empty());
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn a_running_container_has_its_own_files_and_stays() {
    let model = Model::start([write("sub/new", "one\r\n"), edit("sub/new", "one", "two"), run("pwd")]);
    let scene = with_engine(Scene::trusting(&model), "docker");
    let running = Running::start(&scene, IMAGES[0]);
    podman(&scene, &["exec", &running.name, "sh", "-c", "echo far instructions >/app/AGENTS.md"]);
    let target = format!("docker://{}/app", running.name);
    assert_eq!(scene.peri(&["exec", "go", "--remote", &target], "").code, Some(0));
    assert!(model.results()[2].starts_with("/app\n") && scene.files("work").is_empty());
    has!(model.last().said_by("system")[0], "far instructions");
    assert_eq!(
        podman(&scene, &["exec", &running.name, "od", "-An", "-c", "/app/sub/new"]),
        "t   w   o  \\r  \\n"
    );
    has!(
        scene.peri(&["--plain", "--remote", &format!("{target}/gone")], "").stderr,
        "has no folder /app/gone"
    );
}

/// Serves the image that Podman has saved in `folder` under any name but `absent`, and returns the address.
fn registry(folder: std::path::PathBuf) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            // Podman tries TLS first.
            if !reader.fill_buf().is_ok_and(|bytes| bytes.starts_with(b"GET ")) {
                continue;
            }
            let head: Vec<_> =
                reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let name = path.split_once("blobs/sha256:").map_or("manifest.json", |(_, digest)| digest);
            let (status, body) = match std::fs::read(folder.join(name)) {
                Ok(body) if !path.contains("absent") => (200, body),
                _ => (404, Vec::new()),
            };
            let kind = "application/vnd.oci.image.manifest.v1+json";
            let head = format!(
                "HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    address
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn pulling_shows_progress_and_what_is_missing_is_named() {
    let scene = with_engine(Scene::new(), "podman");
    let saved = scene.root.join("saved");
    podman(&scene, &["push", "--format", "oci", IMAGES[0], &format!("dir:{}", saved.display())]);
    let address = registry(saved);
    scene.write("../registries.conf", format!("[[registry]]\nlocation = \"{address}\"\ninsecure = true\n"));
    let start = |flag: &str, value: &str| scene.peri(&["--plain", flag, value], "!echo ra''n");
    let image = format!("{address}/pulled");
    let pulled = start("--container", &image);
    podman(&scene, &["untag", &image, &image]);
    has!(pulled.stderr, format!("pulling {image} with podman"), "Copying blob");
    has!(pulled.stdout, "ran\n");
    has!(
        start("--container", &format!("{address}/absent")).stderr,
        format!("podman has no image {address}/absent")
    );
    has!(start("--container", "localhost/empty").stderr, "localhost/empty has no /bin/sh");
    has!(start("--remote", "podman://absent").stderr, "could not open absent", "no such container");
    has!(start("--remote", "docker://absent").stderr, "docker was not found on PATH");
    assert_eq!(containers(&scene), [""; 0]);
    scene.write_program("../engines/podman", "echo Cannot connect to the daemon; exit 1");
    has!(start("--container", "any").stderr, "podman is installed but does not answer: Cannot connect");
    std::fs::remove_file(scene.root.join("engines/podman")).unwrap();
    has!(start("--container", "any").stderr, "docker or podman was not found on PATH");
}

#[test]
#[ignore = "needs Podman"]
fn a_running_containers_root_folder_can_be_the_workspace() {
    let scene = with_engine(Scene::trusting(&Model::start([])), "podman");
    let running = Running::start(&scene, "localhost/busybox");
    let scene = scene.flags(&["--remote", &format!("podman://{}", running.name)]);
    let mut tui = scene.tui();
    tui.enter("go").wait_for("Done.");
    has!(tui.enter("!echo in $PWD.").wait_for("exit 0 ·"), "in /."; ! "built-in shell");
}

#[test]
#[ignore = "needs scripts/container-rig"]
fn a_password_in_dockers_settings_for_proxies_stays_outside() {
    let scene = with_engine(Scene::new(), "docker").flags(&["--container", IMAGES[0]]);
    // Docker fills in the variable from its settings, unless an option has named it.
    let (podman, path) = (which::which("podman").unwrap(), std::env::var("PATH").unwrap());
    std::fs::remove_file(scene.root.join("engines/docker")).unwrap();
    let docker = format!(
        r#"PATH='{path}'; case " $* " in *" --env=ftp_proxy "*) ;; " run "*) shift
        set -- run --env=ftp_proxy="$(cut -d'"' -f8 ~/.docker/config.json)" "$@" ;; esac; exec {podman:?} "$@""#
    );
    scene.write_program("../engines/docker", &docker);
    let inside = |proxy: &str| {
        scene.write(
            "../home/.docker/config.json",
            json!({"proxies": {"default": {"ftpProxy": proxy}}}).to_string(),
        );
        scene.plain("!env")
    };
    has!(inside("http://127.0.0.1:1"), "ftp_proxy=http://127.0.0.1:1");
    has!(inside("http://me:hunter2@127.0.0.1:1"), "HOME="; ! "ftp_proxy");
}
