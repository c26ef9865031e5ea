//! What peri inherits from whatever started it: signals, limits, mounts and start-up files.

use serde_json::json;

use crate::files::write;
use crate::support::*;

/// Runs one turn, with `wrapper` before peri's command line. Returns the exit code and all that was printed.
fn exec_under(scene: &Scene, wrapper: &str) -> (Option<i32>, String) {
    let script = format!("{wrapper} \"$0\" \"$@\" exec go 2>&1 </dev/null");
    let output = scene.program("bash").args(["-c", &script, PERI]).args(&scene.flags).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
}

#[test]
fn inherited_signal_settings_and_limits_do_not_end_or_hang_a_turn() {
    let blocked = "exec perl -MPOSIX -e 'sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGCHLD)); exec @ARGV'";
    for (wrapper, command) in [
        ("exec nohup", "kill -HUP $PPID; sleep 0.2"),
        (blocked, "sleep 0.1"),
        ("ulimit -f 1; exec", "seq 100000"),
    ] {
        let model = Model::start([run(command), say("Finished.")]);
        let (code, printed) = exec_under(&Scene::trusting(&model), wrapper);
        assert_eq!(code, Some(0), "{wrapper}: {printed}");
        has!(model.results()[0], "Exit Code: 0");
    }
}

#[test]
fn a_job_is_held_to_its_log_cap_when_the_log_cannot_be_written() {
    let model = Model::start([background("yes"), task("wait", json!({}))]);
    let scene = Scene::trusting(&model).flags(&["--set", "shell-background-log-max-bytes=1000000"]);
    exec_under(&scene, "ulimit -f 64; exec");
    has!(model.last().text(), "its log passed");
}

#[test]
#[cfg(target_os = "linux")]
fn a_low_process_limit_is_an_error_and_no_panic() {
    let model = Model::start([run("true")]);
    let scene = Scene::trusting(&model);
    scene.sh("chmod -R a+rwx ..");
    // The limit does not bind root, and another user may not be able to reach the program by its path.
    let limited = r#"exec perl -MPOSIX -e '$^F = 9; open P, shift; POSIX::setuid(65534) unless $<;
        exec "bash", "-c", q(ulimit -u 1; exec "$0" "$@"), "/proc/self/fd/" . fileno(P), @ARGV'"#;
    let (code, printed) = exec_under(&scene, limited);
    has!(printed, "ulimit -u"; ! "panicked");
    assert_eq!(code, Some(1));
}

#[test]
#[cfg(target_os = "linux")]
fn the_providers_key_is_not_in_peris_own_environment_block() {
    let model = Model::start([run("tr '\\0' '\\n' </proc/$PPID/environ | rev")]);
    Scene::trusting(&model).env("OPENAI_API_KEY", "sk-0123456789abcdef").exec();
    has!(model.results()[0], "=YEK_IPA_IANEPO"; ! "9876543210");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs unshare, and leave to make a mount namespace"]
fn a_file_that_is_a_mount_point_can_be_edited() {
    let model = Model::start([crate::files::edit("f", "old", "new")]);
    let scene = Scene::trusting(&model);
    scene.sh("echo old >../mounted; touch f");
    let (_, printed) =
        exec_under(&scene, r#"exec unshare -rm sh -c 'mount --bind ../mounted f && exec "$0" "$@"'"#);
    assert_eq!(scene.read("../mounted"), "new\n", "{printed}");
}

#[test]
fn a_workspace_that_has_been_renamed_is_not_made_again() {
    let model = Model::start([run("mv ../work ../moved"), write("sub/new", "x"), run("pwd")]);
    let scene = Scene::trusting(&model);
    scene.exec();
    has!(model.results()[1], "has been moved or deleted");
    has!(model.results()[2], "does not exist");
    assert!(!scene.work.exists());
}

#[test]
#[ignore = "needs zsh and fish"]
fn a_start_up_file_cannot_move_a_command() {
    for shell in ["zsh", "fish", "bash"] {
        let model = Model::start([run("cat name")]);
        let scene =
            Scene::new().with_model(&model).flags(&["--shell", shell]).env("BASH_ENV", "../home/.zshenv");
        scene.write("name", "workspace");
        scene.write("../home/name", "home");
        scene.write("../home/.zshenv", "cd ~\n");
        scene.write("../home/.config/fish/config.fish", "cd ~\n");
        scene.exec();
        assert!(model.results()[0].starts_with("workspace\n"), "{shell}: {:?}", model.results());
    }
}

#[test]
fn an_oversized_line_is_skipped() {
    let finished =
        Scene::new().peri(&["--plain"], format!("!touch {}\n!echo af''ter\n", "x".repeat(17 << 20)));
    has!(finished.stdout + &finished.stderr, "was skipped", "after"; ! "xxxx");
}

#[test]
fn a_conversation_whose_file_was_deleted_is_written_again_at_exit() {
    let model = Model::start([say("First answer.")]);
    let scene = Scene::new().with_model(&model);
    let mut script = scene.script();
    script.send("hello").until("First answer.");
    eventually("it is saved", PATIENCE, || scene.stored_text().contains("First answer."));
    scene.sh("find ~ -name '*.jsonl' -delete");
    script.finish();
    has!(scene.peri(&["--plain", "--continue"], "").stdout, "hello", "First answer.");
}

#[test]
fn what_could_not_be_saved_is_saved_at_exit_or_else_reported() {
    for is_mended in [true, false] {
        let model = Model::start([say("Last answer.")]);
        let scene = Scene::new().with_model(&model);
        let blocker = scene.write("../data/periwinkle/conversations", "");
        let data = scene.root.join("data");
        let scene = scene.env("XDG_DATA_HOME", data.to_str().unwrap());
        let mut script = scene.script();
        script.send("hello").until("Last answer.");
        script.send("/task list").until("no jobs");
        if is_mended {
            std::fs::remove_file(&blocker).unwrap();
        }
        assert_eq!(script.finish().contains("could not be saved"), !is_mended);
        assert_eq!(
            scene.sh("grep -rl 'Last answer' ../data | wc -l").trim(),
            if is_mended { "1" } else { "0" }
        );
    }
}

#[test]
fn the_model_is_told_what_an_old_bash_lacks() {
    let model = Model::start([]);
    let scene = Scene::trusting(&model);
    let stand_in = scene.write_program("../old/bash", "echo 'GNU bash, version 3.2.57(1)-release'");
    let bash = if cfg!(target_os = "macos") { "/bin/bash" } else { stand_in.to_str().unwrap() };
    scene.flags(&["--shell", bash]).exec();
    let prompt = model.last().said_by("system").remove(0);
    has!(prompt, "Shell version: 3.2.57", "no declare -A");
    assert_eq!(prompt.contains("sed -i ''"), cfg!(target_os = "macos"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs tmux"]
fn peri_ends_with_its_terminal_even_if_it_gets_no_signal() {
    for flag in ["", "--plain"] {
        let scene = Scene::new();
        let start = scene.write_program("start", &format!("trap '' HUP; echo $$ >peri; exec {PERI} {flag}"));
        scene.sh(&format!("tmux -S ../socket new -d {}", start.display()));
        let peri = scene.pid("peri");
        eventually("the prompt", PATIENCE, || {
            scene.sh("tmux -S ../socket capture-pane -p").contains(['›', '>'])
        });
        scene.sh("tmux -S ../socket kill-server");
        eventually("peri to end", PATIENCE, || !is_alive(peri));
    }
}
