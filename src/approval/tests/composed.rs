//! Commands that are composed at random, and really run if they are allowed.

use proptest::prelude::*;

use super::*;

/// Composes commands of harmless and harmful pieces, and really runs those that are allowed.
fn allowed_commands_change_and_leak_nothing(shell: &str, family: Family) {
    let pick = |pieces: &[&'static str]| prop::sample::select(pieces.to_vec());
    let program = pick(&[
        "ls",
        "cat",
        "echo",
        "echo",
        "sort",
        "uniq",
        "find",
        "sed -n 1p",
        "git diff",
        "git branch",
        "git log",
        "grep -r e",
        "head",
        "cd",
        "printf %s",
        "touch",
        "env",
        "xargs",
        "[",
        "x=1",
    ]);
    let argument = pick(&[
        " a.txt",
        " a.txt",
        " b.txt",
        " src",
        " sub",
        " *.txt",
        " .",
        " 'a b'",
        " \"$x\"",
        " 2>&1",
        " ..",
        " ../diary",
        " sub/out/diary",
        " conf/.e*",
        " opts/*",
        " -o made",
        " --output=made",
        " -delete",
        " >made",
        " >>a.txt",
        " 2>/dev/null",
        " <a.txt",
        " <>made",
        " $(touch made)",
        " \"`touch made`\"",
        " '$(touch made)'",
        " <(touch made)",
        " >(touch made)",
        " =(touch made)",
        " *(e:'touch made':)",
        " ${x:=1}",
        " {a,b}.txt",
        " ]",
        " \\\n",
        "\\\n",
        " # ",
        "#",
        " \\",
        "'",
        "\"",
        " $'\\''",
        " <<E\n$(touch made)\nE\n",
        " <<'E'\ntouch made\nE\n",
        " ~/diary",
        " -i",
        "\r",
    ]);
    let simple = (program, prop::collection::vec(argument, 0..3))
        .prop_map(|(program, arguments)| program.to_owned() + &arguments.concat());
    let wrapped = (
        simple,
        pick(&[
            "{}",
            "{}",
            "{}",
            "({})",
            "{ {}; }",
            "echo $({})",
            "! {}",
            "if true; then {}; fi",
            "sh -c '{}'",
            "for f in a; do {}; done",
        ]),
    )
        .prop_map(|(simple, form)| form.replacen("{}", &simple, 1));
    let script = prop::collection::vec((wrapped, pick(&["; ", " && ", " || ", " | ", "\n"])), 1..3)
        .prop_map(|parts| parts.into_iter().map(|(part, joint)| part + joint).collect::<String>() + "true");

    let project = Project::new();
    let state =
        || project.run("sh", "cd ..; find . ! -type d ! -type l -exec cksum {} + | sort; find . | sort");
    let (before, ran) = (state(), std::cell::Cell::new(0));
    let check = |command: String| {
        if project.verdict(family, &command).is_allowed() {
            ran.set(ran.get() + 1);
            let output = project.run(shell, &command);
            prop_assert!(!output.contains("private") && !output.contains("PASSWORD"), "{:?} leaked", command);
            prop_assert!(state() == before, "{:?} changed something", command);
        }
        Ok(())
    };
    proptest::test_runner::TestRunner::new(ProptestConfig { max_shrink_iters: 0, ..crate::seeded(2500) })
        .run(&script, check)
        .unwrap();
    assert!(ran.get() > 200, "only {} were allowed", ran.get());
}

#[test]
fn what_is_allowed_changes_nothing_in_bash() {
    allowed_commands_change_and_leak_nothing("bash", Family::Bash);
}

#[test]
#[ignore = "needs zsh"]
fn what_is_allowed_changes_nothing_in_zsh() {
    allowed_commands_change_and_leak_nothing("zsh", Family::Zsh);
}
