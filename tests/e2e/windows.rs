//! cmd, MSYS bash, PowerShell jobs and WSL, from the Windows build.

use serde_json::json;

use crate::support::*;

/// A program that keeps running until it is ended.
const FOR_EVER: &str = "ping -n 600 127.0.0.1";

fn pid_in(report: &str) -> String {
    report.split("PID ").nth(1).unwrap().split(',').next().unwrap().to_owned()
}

/// A running program holds its output file open, so that nobody can have it alone.
fn is_in_use(scene: &Scene, file: &str) -> bool {
    assert!(scene.exists(file));
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut std::fs::File::options(), 0)
        .read(true)
        .open(scene.work.join(file))
        .is_err()
}

#[test]
fn cmd_receives_the_command_intact() {
    let results = results_of(
        &["--shell", "cmd"],
        [
            run(r#"echo "a  b" ^& c\"&& echo two || echo never"#),
            run("exit /b 7"),
            run("echo a\necho b"),
            run("exit 3000"),
        ],
    );
    has!(results[0], "\"a  b\" & c\\\"");
    has!(results[1], "Exit Code: 7");
    has!(results[2], "only the first line");
    has!(results[3], "Exit Code: 3000");
}

#[test]
#[ignore = "needs Git Bash or MSYS2"]
fn msys_bash_receives_the_command_intact() {
    let results = results_of(
        &["--shell", "bash"],
        [run(r#"printf '%s\n' "it's" 'a\\b' '"q"' '*' 'é' 'end\'"#), run("echo 1\necho 2;exit 4")],
    );
    assert!(results[0].contains("it's\na\\\\b\n\"q\"\n*\né\nend\\\n"), "{}", results[0]);
    has!(results[1], "1\n2\n", "Exit Code: 4");
}

#[test]
fn a_cmd_job_has_two_logs_and_one_cap() {
    let steps = [
        background("echo out& echo err 1>&2& exit 3"),
        task("wait", json!({})),
        task("peek", json!({})),
        background("for /l %i in (1,1,9999999) do @(echo out& echo err 1>&2)"),
        task("wait", json!({})),
    ];
    let results = results_of(&["--shell", "cmd", "--set", "shell-background-log-max-bytes=2000"], steps);
    has!(results[1], "out\n\nStderr:\nerr", "Exit Code: 3");
    has!(results[2], "stdout.log", "stderr.log");
    has!(results[4], "its log passed 2000 bytes");
}

#[test]
fn timeout_leftovers_and_a_killed_peri_end_the_whole_tree() {
    let model = Model::start([
        run(&format!("{FOR_EVER} >one")).with(json!({"timeout_seconds": 2})),
        run(&format!("start /b {FOR_EVER} >two")),
        say("Left."),
    ]);
    let scene = Scene::trusting(&model).flags(&["--shell", "cmd"]);
    let mut script = scene.script();
    script.send("go").until("Left.");
    has!(model.results()[0], "timed out");
    has!(model.results()[1].to_lowercase(), "it left ping.exe running");
    assert!(!is_in_use(&scene, "one") && is_in_use(&scene, "two"));
    script.kill();
    eventually("the tree to end", PATIENCE, || !is_in_use(&scene, "two"));
}

#[test]
#[ignore = "needs pwsh"]
fn a_powershell_job_from_launch_to_its_end() {
    let waiting = "'rea' + 'dy é'; Start-Sleep 600";
    let results = results_of(
        &["--shell", "pwsh", "--set", "shell-background-log-max-bytes=20000"],
        [
            background(
                "Write-Error 'bad <x>'; [Console]::Error.WriteLine('plain'); Write-Progress a; cmd.exe /c exit 7",
            ),
            task("wait", json!({})),
            background(waiting),
            task("wait", json!({"until": "ready é"})),
            task("cancel", json!({})),
            background(waiting),
            task("wait", json!({"until": "ready é"})),
            Step::then(|request| {
                run(&format!("taskkill /T /F /PID {}", pid_in(request.said_by("tool").last().unwrap())))
            }),
            task("wait", json!({"timeout_seconds": 20})),
            background("while ($true) { 'x' * 100 }"),
            task("wait", json!({})),
        ],
    );
    has!(results[1].split_once("Stderr:").unwrap().1, "bad <x>", "plain"; ! "CLIXML", "<S ", "_x000");
    has!(results[1], "Exit Code: 7");
    has!(results[3], "has appeared", ": running");
    has!(results[4], ": cancelled");
    has!(results[8], ": exit");
    has!(results[10], "its log passed");
}

/// The test runs itself as the command, and then does what MSYS does for every program.
#[test]
fn a_program_that_asks_to_break_away_starts_and_is_still_stopped() {
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW};
    if std::env::var_os("BREAK_AWAY").is_some() {
        let mut program = std::process::Command::new("cmd.exe");
        program.raw_arg(format!("/c (echo started& {FOR_EVER}) >one"));
        program.creation_flags(CREATE_BREAKAWAY_FROM_JOB | CREATE_NO_WINDOW).status().unwrap();
        return;
    }
    let itself = format!(r#""{}" asks_to_break_away"#, std::env::current_exe().unwrap().display());
    let model = Model::start([run(&itself).with(json!({"timeout_seconds": 5})), say("Stopped.")]);
    let scene = Scene::trusting(&model).flags(&["--shell", "cmd"]).env("BREAK_AWAY", "1");
    let mut script = scene.script();
    script.send("go").until("Stopped.");
    has!(model.results()[0], "timed out");
    has!(scene.read("one"), "started");
    assert!(!is_in_use(&scene, "one"));
}

#[test]
fn a_file_that_is_open_can_be_edited_and_undone_and_stays_the_same_file() {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_WRITE: u32 = 3;
    let model = Model::start([crate::files::edit("f", "old", "newer")]);
    let scene = Scene::trusting(&model);
    let mut open = std::fs::File::options()
        .read(true)
        .share_mode(SHARE_READ_AND_WRITE)
        .open(scene.write("f", "old"))
        .unwrap();
    let mut text = || std::io::Seek::rewind(&mut open).and_then(|()| std::io::read_to_string(&open)).unwrap();
    let mut script = scene.script();
    script.send("go").until("Done.");
    assert_eq!(text(), "newer");
    script.send("/undo");
    script.finish();
    assert_eq!(text(), "old");
}

/// Wine skips these by this module's name.
mod real_windows {
    use super::*;

    fn system(program: &str, args: &[&str]) -> String {
        let output = std::process::Command::new(program).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    #[test]
    fn an_edit_keeps_the_access_control_list() {
        let model = Model::start([crate::files::edit("f", "old", "new")]);
        let scene = Scene::trusting(&model);
        let path = scene.write("f", "old").display().to_string();
        system("icacls", &[&path, "/grant", "*S-1-5-32-546:R"]);
        let before = system("icacls", &[&path]);
        scene.exec();
        assert_eq!((scene.read("f"), system("icacls", &[&path])), ("new".into(), before));
    }

    #[test]
    #[ignore = "needs the administrative shares, and the letter Y"]
    fn a_workspace_on_a_share_or_a_mapped_drive_has_its_files_inside() {
        let scene = Scene::new();
        scene.write("f", "read unasked");
        let share = format!(r"\\localhost\{}", scene.work.to_str().unwrap().replacen(':', "$", 1));
        system("net", &["use", "Y:", &share]);
        let models = [share.as_str(), "Y:"].map(|folder| {
            let model = Model::start([crate::files::read(&format!(r"{folder}\f")), run("type f")]);
            Scene::asking(&model)
                .flags(&["--shell", "cmd", "-C", &format!(r"{folder}\")])
                .peri(&["exec", "go"], "");
            model
        });
        system("net", &["use", "Y:", "/delete", "/yes"]);
        models.iter().for_each(|model| has!(model.results()[0], "read unasked"));
        has!(models[1].results()[1], "read unasked");
    }

    #[test]
    #[ignore = "needs Git Bash"]
    fn a_timeout_ends_what_git_bash_has_forked() {
        let model =
            Model::start([run(&format!("{FOR_EVER} >one & wait")).with(json!({"timeout_seconds": 8}))]);
        let scene = Scene::trusting(&model).flags(&["--shell", "Git Bash"]);
        scene.exec();
        assert!(!is_in_use(&scene, "one"));
    }
}

/// These need the stand-in, so a real Windows host skips them by this module's name.
mod stand_in_wsl {
    use super::*;

    fn logging(scene: Scene) -> Scene {
        let log = scene.root.join("calls");
        scene.env("WSL_STAND_IN_LOG", log.to_str().unwrap()).env("WSL_UTF8", "1")
    }

    #[test]
    #[ignore = "needs scripts/wine-test"]
    fn two_levels_and_one_probe() {
        let scene = logging(Scene::new());
        let mut script = scene.script();
        let listed = script.send("/shell").until("Choose with");
        has!(listed, "* Automatic (PowerShell)", "Command Prompt", "  Ubuntu ", "  A b ", "  Дебиан ");
        assert_eq!(scene.read("../calls"), "--list|--quiet\n");
        has!(script.send("/shell wsl A b").until("Choose with"), "Bash", "WSL: A b");
        let inside = script.send("/shell wsl Дебиан").until("Choose with");
        let id =
            inside.lines().find(|line| line.contains("Dash")).unwrap().split_whitespace().last().unwrap();
        has!(
            script
                .send(&format!("/shell use {id}"))
                .send("!uname; echo \"$0\" ${PWD##*/} 'a\\\"b'; exit 3")
                .until("[exit 3"),
            "Linux\n/usr/bin/dash work a\\\"b\n"
        );
        let expected = format!(
            "--distribution-id|{{00000000-0000-0000-0000-0000000000ab}}|--exec|/bin/sh\n--distribution|Дебиан|--exec|/bin/sh\n--distribution|Дебиан|--cd|{}|--exec|/bin/sh\n",
            scene.work.display()
        );
        assert_eq!(scene.read("../calls"), format!("--list|--quiet\n{expected}"));
    }

    #[test]
    #[ignore = "needs scripts/wine-test"]
    fn a_failing_or_silent_wsl_leaves_the_native_shells() {
        for (fault, diagnostic) in [("fail", "The service is not running."), ("hang", "within 3 seconds")] {
            has!(Scene::new().env("WSL_STAND_IN", fault).plain("/shell"), "Command Prompt", diagnostic);
        }
    }

    #[test]
    #[ignore = "needs scripts/wine-test"]
    fn jobs_folders_and_files() {
        let model = Model::start([
            background("trap '' TERM HUP; echo $$ >pid; echo err >&2; echo rea''dy; sleep 600"),
            task("wait", json!({"until": "ready"})),
            task("cancel", json!({})),
            run("kill -0 $(cat pid)"),
            run("touch ~/ran; echo ran").with(json!({"dir_path": "unmounted"})),
            run("pwd").with(json!({"dir_path": "/usr"})),
            run("pwd"),
            Step::then(|request| {
                crate::files::read(&format!(
                    "{}/unmounted/note",
                    request.said_by("tool").last().unwrap().lines().next().unwrap()
                ))
            }),
            run("ls missing 2>nul"),
        ]);
        let scene = Scene::trusting(&model).flags(&["--shell", "wsl:Ubuntu/bash"]);
        scene.write("unmounted/note", "seen from both sides");
        scene.exec();
        let results = model.results();
        has!(results[1..3].concat(), ": cancelled", "Stderr:\nerr");
        has!(results[3], "Exit Code: 1");
        has!(results[4], "could not be entered"; ! "ran\n");
        assert!(results[5].starts_with("/usr\n"));
        has!(results[7], "seen from both sides");
        has!(results[8], "creates a file named nul");
        has!(model.last().said_by("system")[0], "Environment: WSL: Ubuntu", "/mnt/c/x");
    }
}

/// Only a front end with a console has typed commands, so this drives the library.
#[tokio::test]
async fn what_a_typed_cmd_command_sets_is_listed_and_its_exit_code_is_kept() {
    use periwinkle::process::{Bounds, Exit, Scratch};
    use periwinkle::shell::{self, Host, Mode, StartUp, Wrapped};
    let scene = Scene::new();
    scene.write("activate.bat", "@set MOOD=calm\r\n");
    let (scratch, folder) = (Scratch::new(PERI.into()), scene.work.to_str().unwrap());
    let cmd = shell::at_path(&Host::current(), &std::env::var("ComSpec").unwrap()).unwrap();
    let cases = [
        ("activate.bat", 0, "", Some("calm")),
        ("set MOOD=a b&& cmd /c exit 3000", 3000, "", Some("a b")),
        ("echo \"odd", 0, "\"odd\r\n", None),
    ];
    for (typed, code, printed, mood) in cases {
        let mode = Mode::Foreground;
        let Wrapped { text, variables, listings } = StartUp::default().wrap(&cmd, typed, mode, &scratch);
        let request = shell::Request { command: &text, folder, mode, variables, scratch: scratch.path() };
        let bounds = Bounds { time: PATIENCE, bytes: 1000 };
        let output =
            scratch.spawner().collect(&shell::invocation(&cmd, request).unwrap(), bounds).await.unwrap();
        assert_eq!((output.exit, &output.stdout[..]), (Exit::Code(code), printed.as_bytes()), "{typed}");
        let changes = listings.map(|listings| listings.take_changes().unwrap());
        assert_eq!(changes, mood.map(|mood| [("MOOD".to_owned(), Some(mood.to_owned()))].into()));
    }
}
