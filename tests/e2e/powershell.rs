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
