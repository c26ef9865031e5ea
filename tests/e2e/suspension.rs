//! Ctrl-Z, under a real shell with job control.

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::*;

/// Starts peri from an interactive Bash, and returns that with peri's pid.
fn under_a_shell(scene: &Scene, flags: &str, ready: &str) -> (Terminal, u32) {
    let mut shell = scene.in_terminal("bash", &["--norc", "-i"]);
    let arguments = shell_words::join(&scene.flags);
    shell
        .keys(&format!("sh -c 'echo $$ >peri; exec \"$0\" \"$@\"' {PERI} {arguments} {flags}\r"))
        .wait_for(ready);
    (shell, scene.pid("peri"))
}

const INTERFACES: [(&str, &str); 2] = [("", "Ask anything"), ("--plain", "/help lists")];

#[test]
fn a_command_goes_on_logging_and_ends_in_time_while_peri_is_stopped() {
    for (flags, ready) in INTERFACES {
        let command = "echo $$ >pid; until [ -e go ]; do sleep 0.02; done; seq 200000";
        let model = Model::start([run(command).with(json!({"timeout_seconds": 4})), say("Finished.")]);
        let scene = Scene::trusting(&model);
        let (mut shell, _) = under_a_shell(&scene, flags, ready);
        shell.keys("go\r");
        let pid = scene.pid("pid");
        shell.keys("\x1a").wait_for("Stopped");
        scene.write("go", "");
        eventually("the command ends", PATIENCE, || !is_alive(pid));
        // The timeout has to pass while peri is stopped.
        shell.keys("sleep 4; fg\r").wait_for("Finished.");
        has!(model.results()[0], "1\n2\n3\n", "199999\n200000\n", "Exit Code: 0"; ! "timed out");
    }
}

#[test]
fn kill_ends_a_stopped_peri_and_its_jobs() {
    for (flags, ready) in INTERFACES {
        let scene = Scene::new();
        let (mut shell, peri) = under_a_shell(&scene, flags, ready);
        shell.keys("!echo $$ >pid; sleep 600\r");
        let command = scene.pid("pid");
        shell.keys("\x1a").wait_for("Stopped");
        shell.keys("kill %1\r");
        eventually("both end", PATIENCE, || !is_alive(peri) && !is_alive(command));
    }
}
