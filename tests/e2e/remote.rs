//! `--remote`, against a real sshd.

use std::time::Duration;

use serde_json::json;

use crate::files::{edit, read, write};
use crate::support::sshd::{FOLDER, far, remote};
use crate::support::*;

#[test]
#[ignore = "needs sshd, zsh and fish"]
fn commands_and_files_arrive_intact_over_one_connection() {
    for (shell, name) in [("bash", "Bash"), ("dash", "Dash"), ("zsh", "Zsh"), ("fish", "Fish")] {
        let model = Model::start([
            run("printf '%s\\n' \"it's\" '$HOME!' 'é\n%d' >&2; pwd; cat; exit 255"),
            run("tty; exit 4").with(json!({"tty": true})),
            write("sub/new", "one\r\n"),
            edit("sub/new", "one", "two"),
            read("missing"),
            run("touch ran").with(json!({"dir_path": "gone"})),
        ]);
        let scene = remote(Scene::trusting(&model), shell);
        scene.exec();
        let results = model.results();
        assert!(
            results[0].starts_with(&format!(
                "it's\n$HOME!\né\n%d\n{}/home/{FOLDER}\n\nExit Code: 255",
                scene.root.display()
            )),
            "{}",
            results[0]
        );
        has!(results[1], "/dev/pts/", "Exit Code: 4");
        has!(results[4], "missing does not exist");
        has!(results[5], "could not be entered");
        has!(
            model.last().said_by("system")[0],
            format!("Shell: {name}"),
            "far (Linux, over SSH)",
            "remote instructions"
        );
        assert_eq!(
            (scene.read(&far("sub/new")), scene.read("../connections")),
            ("two\r\n".into(), ".".into())
        );
        assert_eq!(scene.files("work").len(), 1);
    }
}

#[test]
#[ignore = "needs sshd"]
fn timeout_cancel_and_peris_death_end_the_remote_processes() {
    let stubborn = |file: &str| format!("trap '' TERM HUP; sleep 600 & echo $! >{file}; echo rea''dy; wait");
    let ready = || task("wait", json!({"until": "ready"}));
    let model = Model::start([
        run(&stubborn("timed")).with(json!({"timeout_seconds": 1})),
        background(&stubborn("cancelled")),
        ready(),
        task("cancel", json!({})),
        // It moves to a process group of its own.
        run("(timeout 600 sleep 600 & echo $! >left); sleep 0.1; echo hi"),
        background(&stubborn("job")),
        ready(),
        background(&stubborn("tty")).with(json!({"tty": true})),
        ready(),
    ]);
    let scene = remote(Scene::trusting(&model), "bash");
    let mut script = scene.script();
    script.send("go").until("Done.");
    has!(model.results()[0], "ready", "timed out");
    has!(model.results()[4], "hi\n", "now the job", "Exit Code: 0");
    let alive = |files: &[&str]| files.iter().filter(|file| is_alive(scene.pid(&far(file)))).count();
    assert_eq!((alive(&["timed", "cancelled"]), alive(&["left", "job", "tty"])), (0, 3));
    script.kill();
    eventually("the remote processes and ssh to end", Duration::from_secs(5), || {
        alive(&["left", "job", "tty"]) == 0 && !is_alive(scene.pid("master"))
    });
}

#[test]
#[ignore = "needs sshd"]
fn a_lost_connection_is_not_an_exit_code_and_the_next_command_reconnects() {
    let scene = remote(Scene::new(), "bash");
    let mut script = scene.script();
    script.send("!echo $$ >pid; sleep 600");
    let pid = scene.pid(&far("pid"));
    signal(scene.pid("master"), rustix::process::Signal::KILL);
    has!(script.until("[failed"), "the connection to far was lost"; ! "exit 255");
    has!(script.send("!echo back").until("[exit 0"), "\nback\n");
    eventually("the orphan to end", PATIENCE, || !is_alive(pid));
}

#[test]
#[ignore = "needs sshd"]
fn selection_is_unavailable_and_local_paths_vouch_for_nothing() {
    let model = Model::start([run("cat AGENTS.md"), read("AGENTS.md"), run("echo hi")]);
    let scene = remote(Scene::new().with_model(&model), "bash");
    let printed = scene.plain("/shell\n/shell use sh\ngo");
    assert_eq!(printed.matches("shell selection is unavailable").count(), 2);
    has!(printed; ! "Automatic", "POSIX sh");
    model.results()[..2].iter().for_each(|result| has!(result, "on a remote host"));
    has!(model.results()[2], "Exit Code: 0");
    has!(scene.peri(&["--plain", "--shell", "sh"], "").stderr, "shell selection is unavailable");
    let mut acp = Acp::open(&scene);
    has!(acp.request("_periwinkle/shells/list", json!({})).to_string(), "shell selection is unavailable");
}

#[test]
#[ignore = "needs sshd"]
fn a_changed_host_key_is_refused() {
    let scene = remote(Scene::new(), "bash");
    scene.sh("echo \"far $(cat ../user.pub)\" >../known_hosts");
    has!(
        scene.peri(&["--plain"], "!echo hi").stderr,
        "could not connect to far",
        "Host key verification failed"
    );
}

#[test]
#[ignore = "needs sshd"]
fn ctrl_c_leaves_the_connection_and_its_jobs_alone() {
    let scene = remote(Scene::new(), "bash").flags(&["--plain"]);
    let mut terminal = scene.in_terminal(PERI, &scene.flags);
    terminal.wait_for("/help lists");
    terminal.keys("!sleep 600 &\r").wait_for("started job_");
    terminal.keys("!echo wai''ting; sleep 600\r").wait_for("waiting");
    terminal.keys("\x03").wait_for("interrupted");
    terminal.keys("!echo ba''ck\r").wait_for("back");
    has!(terminal.keys("/task list\r").wait_for("running"); ! "was lost");
    assert_eq!(scene.read("../connections"), ".");
}

#[test]
#[ignore = "needs sshd"]
fn the_model_can_read_a_log_and_run_more_jobs_than_one_connection_holds() {
    let log = Step::then(|request| {
        let result = request.said_by("tool").remove(0);
        let path = result.split("output is in ").nth(1).unwrap().lines().next().unwrap();
        read(path).with(json!({"offset": 10_000, "limit": 1}))
    });
    let jobs = (0..9).flat_map(|_| [background("echo up; sleep 600"), task("wait", json!({"until": "up"}))]);
    let model = Model::start([run("seq 20000"), log].into_iter().chain(jobs).chain([run("echo hi")]));
    remote(Scene::trusting(&model), "bash").exec();
    let results = model.results();
    assert!(
        results[1].starts_with("10000\n") && results[20].starts_with("hi\n\nExit Code: 0"),
        "{results:?}"
    );
}

#[test]
#[ignore = "needs sshd"]
fn ssh_can_prompt_before_the_tui_starts_and_ctrl_c_gives_up() {
    let scene = remote(Scene::new(), "bash");
    scene.write("../known_hosts", "");
    let prompted = || {
        let terminal = scene.in_terminal(PERI, &scene.flags);
        terminal.wait_for("continue connecting");
        terminal
    };
    // ssh misses a signal that comes between its prompt and its read.
    let mut interrupted = prompted();
    eventually("ssh gives up", PATIENCE, || {
        let patience = std::time::Duration::from_secs(2);
        interrupted.keys("\x03").watch(patience, |seen| seen.text().contains("SIGINT")).is_ok()
    });
    let mut signalled = prompted();
    signal(signalled.pid(), rustix::process::Signal::TERM);
    assert_eq!(signalled.wait(), 143);
    let mut tui = prompted();
    tui.keys("yes\r").wait_for("Ask anything");
    tui.keys("!echo the''re\r").wait_for("│ there");
}

#[test]
#[ignore = "needs sshd and setsid"]
fn a_timeout_reaches_a_remote_process_in_a_session_of_its_own() {
    let model = Model::start([
        run("setsid -w sh -c 'echo $$ >pid; exec sleep 600'").with(json!({"timeout_seconds": 2}))
    ]);
    let scene = remote(Scene::trusting(&model), "bash");
    scene.exec();
    eventually("it ends", PATIENCE, || !is_alive(scene.pid(&far("pid"))));
}

#[test]
#[ignore = "needs sshd"]
fn a_remote_bashrc_neither_moves_a_command_nor_adds_to_its_output() {
    let model = Model::start([run("pwd")]);
    let scene = remote(Scene::trusting(&model), "bash");
    scene.write("../home/.bashrc", "echo Welcome; [ -z \"$PERI_FOLDER\" ] || cd /\n");
    scene.exec();
    assert!(model.results()[0].lines().next().unwrap().ends_with(FOLDER), "{:?}", model.results());
    has!(model.results()[0]; ! "Welcome");
}

#[test]
#[ignore = "needs sshd and setsid"]
fn a_remote_daemon_is_named_when_it_detaches_and_at_exit() {
    let model =
        Model::start([run("setsid -f sh -c 'echo $$ >pid; exec sleep 600' >/dev/null 2>&1; sleep 0.2")]);
    let scene = remote(Scene::trusting(&model), "bash");
    let finished = scene.exec();
    let pid = scene.pid(&far("pid"));
    signal(pid, rustix::process::Signal::KILL);
    has!(model.results()[0], format!("sleep (pid {pid})"));
    has!(finished.stderr, format!("left behind: sleep (pid {pid})"));
}

#[test]
#[ignore = "needs sshd"]
fn a_remote_bash_env_does_not_move_a_command() {
    let model = Model::start([run("pwd")]);
    let scene = remote(Scene::trusting(&model), "bash");
    scene.write("../home/.bashrc", "export BASH_ENV=~/.moves\n");
    scene.write("../home/.moves", "cd /\n");
    scene.exec();
    assert!(model.results()[0].lines().next().unwrap().ends_with(FOLDER), "{:?}", model.results());
}
