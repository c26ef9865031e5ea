//! Which commands run unasked.

use super::*;

#[test]
fn everyday_commands() {
    let project = Project::new();
    let rows: Vec<_> = include_str!("../../../tests/fixtures/verdicts.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
        .collect();
    let wrong = rows
        .iter()
        .filter(|(verdict, command)| project.allows(&command.replace('⏎', "\n")) != (*verdict == "runs"));
    assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
    let count = |wanted: &str| rows.iter().filter(|(verdict, _)| *verdict == wanted).count();
    assert!(rows.len() >= 150 && count("runs") * 10 >= (count("runs") + count("read")) * 9);
}

#[test]
fn few_everyday_commands_ask_in_the_sandbox() {
    let project = Project { has_sandbox: true, ..Project::new() };
    let lines =
        include_str!("../../../tests/fixtures/sandboxed.txt").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = lines.map(|line| line.split_once(' ').unwrap()).collect();
    let wrong = rows
        .iter()
        .filter(|(verdict, command)| project.allows(&command.replace('⏎', "\n")) != (*verdict == "runs"));
    assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
    assert!(rows.iter().filter(|(verdict, _)| *verdict == "asks").count() * 100 <= rows.len() * 8);
    for (family, pipe) in [(Family::Fish, "ls | string match a"), (Family::PowerShell, "gci | % { $_.Name }")]
    {
        assert!(project.verdict(family, pipe).is_allowed());
        assert!(project.verdict(family, &format!("{pipe}; git commit -m x")).sandbox.unwrap().writes_git);
    }
    let grant = project.verdict(Family::Fish, "git add . && git commit -m 'a b'").grant;
    assert_eq!(grant, Some(Grant::Rules(vec!["git add".into(), "git commit".into()])));
}

#[test]
fn git_reads_are_guarded_only_where_no_other_program_runs() {
    let mut project = Project::new();
    project.settings.allow = vec!["git commit".into()];
    let guard = |command| project.verdict(Family::Bash, command).git_guard.map(|guard| guard.refreshes_index);
    assert_eq!(guard("git -C . -C . -P -C sub status"), Some(false));
    assert_eq!(guard("git diff --stat | head"), Some(true));
    assert_eq!(guard("git diff --stat && git commit"), None);
    assert_eq!(guard("git commit -m status"), None);
}

#[test]
fn other_dialects() {
    let mut project = Project::new();
    project.settings.allow = vec!["npm test".into()];
    let cases: [(Family, &[&str], &[&str]); 3] = [
        (
            Family::PowerShell,
            &[
                "git log -3",
                "git log --oneline -n 5; git status",
                "Get-ChildItem -Recurse src | Select-Object -First 5",
                "Get-Content 'a.txt' -Tail 2",
                "NPM test 2>&1",
                "cd sub; ls",
                "git diff | sls fn",
            ],
            &[
                "Get-Content env:PATH",
                "cd ..\\; gc diary",
                "Select-String '-List' conf/.env -NotMatch",
                "gc conf/.env",
                "echo ../diary | gc",
                "gci -Recurse | sls x",
                "echo $(rm x)",
                "echo x > y",
                "npm test; rm x",
                "& npm test",
                "gc a.txt,../diary",
                "echo 'a’; rm x; ‘'",
                "[IO.File]::Delete('a')",
                "npm test &",
                "gci | % Delete",
            ],
        ),
        (
            Family::Fish,
            &["ls -la src", "npm test 'a b'"],
            &["ls (rm x)", "ls; ls", "npm test | cat", "cat $HOME/x", "cat conf/.e*", "cat co**env"],
        ),
        (
            Family::Cmd,
            &["dir /b src", "type a.txt", "npm test"],
            &["dir & del x", "type %USERPROFILE%\\x", "npm test > x", "echo \"%KEY%\""],
        ),
    ];
    for (family, runs, asks) in cases {
        for (command, allowed) in
            runs.iter().map(|command| (command, true)).chain(asks.iter().map(|command| (command, false)))
        {
            let verdict = project.verdict(family, command);
            assert_eq!(
                (verdict.is_allowed(), &verdict.denied_by),
                (allowed, &None),
                "{command}: {verdict:?}"
            );
        }
    }
}

#[test]
fn huge_or_deeply_nested_commands_are_asked_about() {
    let project = Project::new();
    for command in [
        "$(".repeat(20_000) + &")".repeat(20_000),
        "(".repeat(100_000),
        "ls && ".repeat(5000) + "rm x",
        "ls;".repeat(100_000),
        "env ".repeat(3000) + "rm",
    ] {
        assert!(!project.allows(&command) && !project.verdict(Family::PowerShell, &command).is_allowed());
    }
}

#[test]
fn options_after_an_operand_are_judged_as_operands_too() {
    let project = Project::new();
    for command in
        ["sed 'w /outside/file' a.txt -e p", "sed p a.txt -e ../diary", "uniq a.txt -c", "diff a.txt -U conf"]
    {
        assert!(!project.allows(command), "{command}");
    }
    assert!(
        project.allows("sed 1p a.txt -n")
            && project.allows("head a.txt -n 3")
            && project.allows("ls src -la")
    );
}

#[test]
fn only_listed_variables_and_the_scripts_own_expand() {
    let project = Project::new();
    for name in ["GH_PAT", "MYSQL_PWD", "SLACK_WEBHOOK", "anything"] {
        assert!(!project.allows(&format!("echo ${name}")), "{name}");
    }
    assert!(project.allows("echo $HOME ${PATH} $? $1; for name in a b; do echo $name; done"));
}
