//! The sandbox, under the default mode. Attempts are made from scripts, which approval cannot read.

mod asking;
mod files;
mod lifetime;
mod network;
mod toolchains;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

/// A repository with one commit, and a home folder with an identity for git.
fn project(model: &Model) -> Scene {
    let scene = Scene::new().with_model(model);
    scene.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    scene.sh("git init -q; echo one >a.txt; echo .env >.gitignore; git add .; git commit -qm first");
    scene
}

/// Runs each line in a script of its own, and prints the line after `yes` or `no`.
fn attempts(lines: &[&str]) -> Step {
    let each: Vec<_> = lines.iter().map(|line| shell_words::quote(line)).collect();
    run(&format!(
        "for line in {}; do printf '%s\\n' \"$line\" >\"$TMPDIR/try\"; sh \"$TMPDIR/try\" >/dev/null 2>&1 && echo \"yes $line\" || echo \"no $line\"; done",
        each.join(" ")
    ))
}

/// Asserts that, in the result of `attempts`, `lines` all had `outcome`.
#[track_caller]
fn assert_all(result: &str, outcome: &str, lines: &[&str]) {
    let wrong = lines.iter().filter(|line| !result.lines().any(|seen| seen == format!("{outcome} {line}")));
    assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&&str>::new(), "expected {outcome} in:\n{result}");
}

fn outside(command: &str) -> Step {
    run(command).with(json!({"outside_sandbox": true}))
}

/// Whether each run is as an ordinary user whom the test becomes. Only root can run a test both ways.
fn users() -> Vec<bool> {
    if cfg!(target_os = "linux") && rustix::process::getuid().is_root() {
        vec![false, true]
    } else {
        vec![false]
    }
}

/// One turn, with `is_nobody` as that user. Root's toolchains are opened to them in a mount namespace of the test's own.
fn exec_as(scene: &Scene, is_nobody: bool) -> String {
    if !is_nobody {
        return scene.exec().stderr;
    }
    let script = "mkdir ../open; chown -R 65534:65534 ..; mount -t overlay -o lowerdir=$PWD/../open:/root overlay /root
        exec setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"";
    let mut command = scene.program("unshare");
    command.args(["-m", "sh", "-ec", script, "sh", PERI, "exec", "go"]).args(&scene.flags);
    let output = command.stdin(std::process::Stdio::null()).output().unwrap();
    let progress = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{progress}");
    progress
}

/// A server of the user's own. `respond` is given the request's first line.
fn serve(respond: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> u16 {
    serve_on(TcpListener::bind("127.0.0.1:0").unwrap(), respond)
}

fn serve_on(listener: TcpListener, respond: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> u16 {
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = respond(head.first().map_or("", String::as_str));
            let head =
                format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    port
}

#[test]
fn the_model_the_status_line_and_doctor_say_that_there_is_a_sandbox() {
    let model = Model::start([]);
    let scene = project(&model).flags(&["--set", "sandbox-hosts=registry.example"]);
    let mut tui = scene.tui();
    tui.wait_for(" · sandbox");
    tui.enter("go").wait_for("Done.");
    has!(model.last().text(), "Sandbox: on");
    has!(tui.keys("/sandbox\r").wait_for("registry.example"), "Writable: ", "Protected: ", "/.git");
    has!(scene.peri(&["doctor"], "").stdout, "It has kept a test command from");
}

#[test]
fn without_a_checkpoint_auto_asks_and_says_why_once() {
    let model = Model::start([run("touch one"), run("touch two"), run("echo reads")]);
    let scene = Scene::new().with_model(&model);
    scene.write("../home/.local/share/periwinkle/checkpoints-1", "not a folder");
    let progress = scene.exec().stderr;
    assert_eq!(progress.matches("There is no sandbox, so `auto` asks").count(), 1, "{progress}");
    has!(model.results()[0], "needs approval");
    has!(model.results()[2], "reads\n");
    has!(model.last().text(), "Sandbox: none");
    assert!(scene.files("work").is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn without_user_namespaces_auto_asks_and_doctor_says_why() {
    let model = Model::start([run("touch made")]);
    let scene = Scene::new().with_model(&model);
    let forbidding = |mode: &[&str]| {
        let script = "echo 0 >/proc/sys/user/max_user_namespaces; exec \"$@\"";
        let mut command = scene.program("unshare");
        let output = command
            .args(["-r", "sh", "-ec", script, "sh", PERI])
            .args(mode)
            .args(&scene.flags)
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    has!(
        forbidding(&["exec", "go"]),
        "There is no sandbox",
        "user namespaces are not allowed",
        "1 request was refused"
    );
    assert!(!scene.exists("made"));
    has!(forbidding(&["doctor"]), "There is none: user namespaces are not allowed");
}
