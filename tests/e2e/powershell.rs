//! PowerShell, on whichever OS this is.

use serde_json::json;

use crate::support::*;

fn in_pwsh(steps: impl IntoIterator<Item = Step>) -> Vec<String> {
    results_of(&["--shell", "pwsh"], steps)
}

fn native_exit(code: u8) -> String {
    if cfg!(windows) { format!("cmd.exe /c exit {code}") } else { format!("sh -c 'exit {code}'") }
}

#[test]
#[ignore = "needs pwsh"]
fn the_exit_code_is_the_true_one() {
    let cases = [
        (native_exit(23), 23),
        ("Get-Item ./absent".into(), 1),
        ("nosuchcmd".into(), 1),
        (native_exit(23) + "; 'fine' # why", 0),
        ("exit 9".into(), 9),
        ("throw 'x'".into(), 1),
        ("'a' |".into(), 1),
    ];
    for ((command, code), result) in cases.iter().zip(in_pwsh(cases.iter().map(|(command, _)| run(command))))
    {
        assert!(result.contains(&format!("Exit Code: {code},")), "{command}: {result}");
    }
}

#[test]
#[ignore = "needs pwsh"]
fn no_output_is_lost() {
    let results = in_pwsh([
        run(&format!("[pscustomobject]@{{A='k'}}; {}", native_exit(5))),
        run("[pscustomobject]@{A='a'*150; B='b'*150; C='last'}"),
    ]);
    has!(results[0], "A\n-\nk\n", "Exit Code: 5");
    has!(results[1], "a".repeat(150), "b".repeat(150), "last");
}

#[test]
#[ignore = "needs pwsh"]
fn scripts_may_open_with_param_or_using_as_jobs_too() {
    let scripts = [
        ("param($n = 4) \"n=$n é\"", "n=4 é"),
        (
            "# why\nusing namespace System.Text\n[CmdletBinding()] param([string]$s = ')')\n[StringBuilder]::new('b' + $s).ToString()",
            "b)",
        ),
        ("begin { 'na' + 'med' }", "named"),
    ];
    let wait = || call("check_async_tasks", json!({"action": "wait", "task_id": "{job}"}));
    let results = in_pwsh(
        scripts
            .iter()
            .flat_map(|(script, _)| [run(script), run(script).with(json!({"is_background": true})), wait()]),
    );
    for ((_, expected), results) in scripts.iter().zip(results.chunks(3)) {
        assert!(results[0].starts_with(expected), "{}", results[0]);
        has!(results[2], *expected, "Exit Code: 0");
    }
}

#[test]
#[ignore = "needs pwsh"]
fn quotes_and_ampersands_are_powershells_own() {
    let model = Model::start([
        run(
            "New-Item -ItemType Directory -Force -Path './My Folder/it''s 测试' | Out-Null; & { \"a `\"b`\" \\\" }",
        ),
        run("Read-Host x"),
    ]);
    let scene = Scene::trusting(&model).flags(&["--shell", "PWSH"]);
    scene.exec();
    assert!(scene.exists("My Folder/it's 测试"));
    has!(model.results()[0], "a \"b\" \\\n");
    has!(model.results()[1], "NonInteractive");
    has!(model.last().body["tools"][0].to_string(), "PowerShell", "it''s");
}

/// Checks that `shell` works in a folder with brackets, as a job too.
fn stays_in_a_folder_with_brackets(scene: impl FnOnce(&Model) -> Scene) {
    let here = json!({"dir_path": "app/[id]"});
    let list = "(Get-ChildItem).Name; [IO.File]::ReadAllText('page')";
    let model =
        Model::start([run(list).with(here.clone()), background(list).with(here), task("wait", json!({}))]);
    let scene = scene(&model);
    scene.write("app/[id]/page", "its text");
    scene.exec();
    for index in [0, 2] {
        has!(model.results()[index], "page\nits text", "Exit Code: 0");
    }
}

#[test]
#[ignore = "needs pwsh"]
fn a_folder_with_brackets_is_kept_even_if_powershell_starts_elsewhere() {
    stays_in_a_folder_with_brackets(|model| Scene::trusting(model).flags(&["--shell", "pwsh"]));
    #[cfg(unix)]
    stays_in_a_folder_with_brackets(|model| {
        let scene = Scene::trusting(model);
        let straying = scene.write_program("../powershell", "cd /; exec pwsh \"$@\"");
        scene.flags(&["--shell", straying.to_str().unwrap()])
    });
}

#[test]
#[ignore = "needs pwsh"]
fn a_programs_stderr_is_no_failure() {
    // This is the error that Windows PowerShell makes of a redirected line.
    let line = "Write-Error progress -ErrorId NativeCommandError";
    let results = in_pwsh([0, 3].map(|code| run(&format!("{}; {line}", native_exit(code)))));
    has!(results[0], "Exit Code: 0");
    has!(results[1], "Exit Code: 3");
}

/// Wine skips these by this module's name.
#[cfg(windows)]
mod real_windows {
    use super::*;

    #[test]
    fn windows_powershell_keeps_its_folder_its_modules_and_the_exit_code() {
        stays_in_a_folder_with_brackets(|model| Scene::trusting(model).flags(&["--shell", "powershell"]));
        let model = Model::start([
            run("cmd.exe /c 'echo progress 1>&2' 2>&1"),
            run("(Get-FileHash $env:ComSpec).Algorithm"),
        ]);
        let modules = format!(r"{}\PowerShell\7\Modules", std::env::var("ProgramFiles").unwrap());
        Scene::trusting(&model).flags(&["--shell", "powershell"]).env("PSModulePath", &modules).exec();
        has!(model.results()[0], "progress", "Exit Code: 0");
        has!(model.results()[1], "SHA256");
    }
}
