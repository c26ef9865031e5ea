//! Choosing a shell.

use std::os::unix::fs::symlink;

use crate::support::*;

/// Something that only the named shell would print.
fn runs_in(name: &str, label: &str, command: &str, expected: &str) {
    let model = Model::start([run(command), run("exit 5"), run("sleep 0.1 &")]);
    Scene::trusting(&model).flags(&["--shell", name]).exec();
    let (results, request) = (model.results(), model.last());
    assert!(results[0].starts_with(expected), "{}", results[0]);
    has!(results[1], "Exit Code: 5");
    has!(results[2], "Started as job_");
    has!(request.said_by("system")[0], format!("Shell: {label}\n"), format!("/{name}\n"), "Environment: ");
    has!(
        request.body["tools"][0]["function"]["description"].as_str().unwrap(),
        format!("in {label} ("),
        format!("/{name}) on ")
    );
}

#[test]
fn bash_and_sh_run_under_their_own_names() {
    runs_in("bash", "Bash", "echo ${0##*/} ${BASH_VERSION:+yes}", "bash yes");
    runs_in("sh", "POSIX sh", "echo ${0##*/}", "sh\n");
}

#[test]
#[ignore = "needs dash, zsh, ksh and fish"]
fn the_other_families_run() {
    runs_in("dash", "Dash", "echo ${0##*/}", "dash");
    runs_in("zsh", "Zsh", "echo $ZSH_NAME", "zsh");
    runs_in("ksh", "Ksh", "echo ${KSH_VERSION:+korn}", "korn");
    runs_in("fish", "Fish", "echo (basename (pwd))", "work");
}

#[test]
fn the_default_is_bash_whatever_shell_says() {
    let model = Model::start([run("echo ${BASH_VERSION:+bash}")]);
    let scene = Scene::trusting(&model);
    let fish = scene.write_program("../bin/fish", "touch fish-ran");
    let scene = scene.env("SHELL", fish.to_str().unwrap());
    has!(scene.plain("/shell\ngo"), "* Automatic (Bash)", "Fish", "\nbash\n");
    has!(model.last().said_by("system")[0], "Shell: Bash");
    assert!(!scene.exists("fish-ran"));
}

#[test]
fn a_switch_is_told_to_the_model_and_never_saved() {
    let model = Model::start([]);
    let scene = Scene::new().with_model(&model);
    let printed = scene.plain("one\n/shell use SH\n/shell\ntwo\n/shell auto\nthree\n/shell use sh");
    has!(printed, "* POSIX sh");
    for (request, name) in model.requests().iter().zip(["Bash", "POSIX sh", "Bash"]) {
        has!(request.said_by("system")[0], format!("Shell: {name}"));
        has!(request.body["tools"][0].to_string(), format!("in {name} ("));
    }
    has!(scene.plain("/shell"), "* Automatic");
    assert_eq!(scene.files("home/.config").len() + scene.files("work").len(), 0);
}

#[test]
fn a_selected_shell_that_has_gone_is_an_error_and_no_other_runs() {
    let scene = Scene::new();
    scene.sh("mkdir '../my shells'; cp \"$(command -v bash)\" '../my shells/bash'");
    let copy = scene.root.join("my shells/bash").display().to_string();
    let printed = scene.plain(&format!("/shell use \"{copy}\"\n!rm \"$0\"\n!touch ran\n/shell"));
    has!(printed, format!("{copy} is no longer there"));
    assert!(!scene.exists("ran"));
}

#[test]
fn discovery_is_fresh_and_an_unclear_choice_changes_nothing() {
    let scene = Scene::new();
    let (one, two) = (scene.root.join("one"), scene.root.join("two"));
    scene.write_program("../one/zsh", "touch ran");
    scene.sh("mkdir ../two ../three; ln -s ../one/zsh ../three/zsh");
    let path = format!("{}:{}:{}/three:/usr/bin:/bin", one.display(), two.display(), scene.root.display());
    let scene = scene.env("PATH", &path);
    let mut script = scene.script();
    has!(script.send("/shell").until("Choose with"), "one/zsh"; ! "two/zsh", "three/zsh");
    scene.write_program("../two/zsh", "touch ran");
    let listed = script.send("/shell refresh").until("Choose with");
    let id = listed.lines().find(|line| line.contains("two/zsh")).unwrap().split_whitespace().last().unwrap();
    has!(
        script.send("/shell use zsh").send("/shell use nushell").send("/shell").until("Choose with"),
        "several shells",
        id,
        "no shell matches `nushell`",
        "* Automatic"
    );
    has!(scene.plain(&format!("/shell use {id}")), "two/zsh");
    assert!(!scene.exists("ran"));
    let refused = scene.peri(&["--plain", "--shell", "zsh"], "");
    assert_eq!(refused.code, Some(1));
    has!(refused.stderr, id);
}

#[test]
fn a_shell_in_the_workspace_is_not_found_through_a_relative_path_entry() {
    let scene = Scene::new().env("PATH", ".::/usr/bin:/bin");
    let planted = scene.write_program("bash", "touch ran");
    symlink(&planted, scene.work.join("zsh")).unwrap();
    has!(scene.plain("/shell\n!echo hi"), "\nhi\n"; ! "work/bash", "./", "work/zsh");
    assert!(!scene.exists("ran"));
}

#[test]
fn the_picker_chooses_the_shell_that_runs_and_that_the_model_is_told() {
    let model = Model::start([run("echo ran-in-${0##*/}; touch made")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("/shell\r").wait_for("Esc close"), "› * Automatic (Bash)", "POSIX sh", "bash-");
    tui.keys("\x1b[B").wait_for("›   Bash");
    tui.keys("\x1b").wait_gone("Automatic");
    tui.keys("/shell\r").wait_for("Automatic");
    has!(tui.keys("posix").wait_gone("Automatic"), "›   POSIX sh");
    tui.keys("\r").wait_for("compat/mock · POSIX sh");
    has!(tui.keys("go\r").wait_for_question(), "Run this in POSIX sh?", "echo ran-in-${0##*/}; touch made");
    has!(tui.keys("y").wait_for("Done."), "ran-in-sh", "exit 0");
    has!(model.request(0).said_by("system")[0], "Shell: POSIX sh");
}

#[test]
fn input_during_a_turn_is_queued_in_order_and_returned_by_an_interrupt() {
    let model =
        Model::start([run("echo $$ >pid; until [ -e go ]; do sleep 0.02; done; echo ${0##*/}-finished")]);
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    tui.keys("first\r");
    scene.pid("pid");
    has!(
        tui.enter("/shell use sh").enter("!echo second-${0##*/}").enter("third").wait_for("queued: third"),
        "queued: /shell use sh",
        "queued: !echo"
    );
    tui.keys("/task list\r").wait_for("There are no jobs.");
    model.add([say("One."), run("echo $$ >pid2; exec sleep 600")]);
    scene.write("go", "");
    let sleeper = scene.pid("pid2");
    has!(model.request(1).said_by("tool")[0], "bash-finished");
    has!(model.request(2).said_by("user")[1], "second-sh\n", "third");

    tui.enter("!touch never").enter("fourth").wait_for("queued: fourth");
    has!(tui.keys("\x1b").wait_for("Interrupted."), "!touch never", "── then ──", "fourth"; ! "queued");
    assert!(!is_alive(sleeper) && !scene.exists("never"));
    // Sent again, they are still a command and a message.
    tui.keys("\r").wait_for("Done.");
    assert!(scene.exists("never") && model.last().said_by("user").last().unwrap().ends_with("\n\nfourth"));
}
