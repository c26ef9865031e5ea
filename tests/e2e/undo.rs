//! `/diff`, `/undo`, `/redo` and `/rewind`.

use crate::files::{read, write};
use crate::support::*;

#[test]
fn turns_are_undone_and_redone_in_order_across_restarts() {
    let model = Model::start([
        write("f", "one\n"),
        say("1"),
        read("f"),
        say("2"),
        write("f", "two\n"),
        write("sub/g", "g\n"),
        say("3"),
    ]);
    let scene = Scene::trusting(&model);
    let printed = scene.plain("a\nb\nc\n/diff\n");
    has!(
        printed,
        "1 file changed, +1 -0 lines",
        "2 files changed, +2 -1 lines",
        "f (changed, +1 -1)\n@@ -1,1 +1,1 @@\n-one\n+two"
    );
    has!(scene.plain("/diff all\n"), "f (new, +1 -0)", "+two"; ! "one");
    has!(scene.plain("/undo\n"), "restored f", "removed sub");
    assert!(scene.read("f") == "one\n" && !scene.exists("sub"));
    has!(scene.plain("/undo\n/undo\n"), "removed f", "nothing to undo");
    has!(scene.plain("/redo\n/redo\n/redo\n"), "nothing to redo");
    assert_eq!([scene.read("f"), scene.read("sub/g")], ["two\n", "g\n"]);
}

#[test]
fn the_model_is_told_of_an_undo_and_must_read_again() {
    let model = Model::start([read("f"), write("f", "new\n"), say("1"), write("f", "newer\n")]);
    let scene = Scene::trusting(&model);
    scene.write("f", "old\n");
    scene.plain("a\n/undo\nb\n");
    has!(model.last().text(), "The user ran /undo", "restored f", "Read it with read_file");
    assert_eq!(scene.read("f"), "old\n");
}

#[test]
fn a_rewind_moves_the_conversation_the_files_or_both_and_can_be_taken_back() {
    let model = Model::start([write("a", "a"), say("Answer one."), write("b", "b"), say("Answer two.")]);
    let scene = Scene::trusting(&model);
    let resumed = |input: &str| scene.peri(&["--plain", "--continue"], input).stdout;
    has!(scene.plain("first\nsecond\n/rewind\n"), "5  before  second\n  1  before  first");
    has!(resumed("/rewind 5 both\n"), "Not sent:\nsecond", "removed b");
    has!(resumed("other\n/rewind\n"), "8   a branch that you left, after  second"; ! "Answer two.");
    has!(model.last().text(), "Answer one."; ! "Answer two.");
    has!(resumed("/rewind 8 both\n"), "Answer two.", "restored b");
    resumed("/rewind 5 conversation\n");
    assert!(scene.exists("b"));
    has!(resumed("/rewind 1 files\n"), "removed a", "removed b"; ! "Not sent");
    has!(resumed(""), "Answer one.");
}

#[test]
#[cfg(unix)]
fn undo_covers_commands_and_ignored_files_and_keeps_the_users_own_edits() {
    let command =
        "rm -r notes node_modules; echo broken >local.toml; echo model >shared; echo KEY=after >.env";
    let model = Model::start([run(command), say("Finished.")]);
    let scene = Scene::trusting(&model);
    scene.sh("git init -q; echo local.toml >.gitignore; mkdir notes node_modules; echo mine | tee notes/n local.toml other shared
        echo KEY=before >.env; touch node_modules/built node_modules/tracked; git add .gitignore other node_modules/tracked; git commit -qm x");
    let git_data = || scene.sh("find .git -type f -exec cksum {} + | sort");
    let before = git_data();
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("5 files changed");
    scene.sh("echo by hand | tee other shared");
    has!(tui.keys("/diff\r").wait_for("likely to hold a secret"); ! "before");
    has!(tui.keys("\x1b[C").wait_for("local.toml (changed"), "- 1  mine", "+ 1  broken");
    tui.keys("q").wait_for("Ask anything");
    has!(
        tui.keys("/undo\r").wait_for("Took back"),
        "shared (it has changed since)",
        "node_modules (no checkpoint holds it"
    );
    assert_eq!(
        scene.sh("cat notes/n local.toml .env other shared; ls node_modules"),
        "mine\nmine\nKEY=before\nby hand\nby hand\ntracked\n"
    );
    assert_eq!(git_data(), before);

    tui.keys("\x1b[27u\x1b[27u").wait_for("Go back to");
    tui.keys("\r").wait_for("Only the files");
    has!(tui.keys("\r").wait_for("files have been rewound"), "› go"; ! "Finished.");
}

#[test]
#[cfg(unix)]
fn where_there_can_be_no_checkpoint_that_is_said_once_and_by_undo() {
    let steps = || Model::start([run("touch a"), say("1"), run("touch b"), say("2")]);
    let (at_home, no_room) = (steps(), steps());
    let printed = Scene::trusting(&at_home).flags(&["-C", "../home"]).peri(&["--plain"], "a\nb\n/undo\n");
    assert_eq!(printed.stdout.matches("whole home folder").count(), 2, "{}", printed.stdout);
    let scene = Scene::trusting(&no_room);
    scene.write("../home/.local/share/periwinkle/checkpoints-1", "");
    let printed = scene.peri(&["--plain"], "a\nb\n/undo\n").stdout;
    assert!(printed.matches("have no checkpoint").count() == 2 && scene.exists("b"), "{printed}");
    no_room.add([
        run("rm ../home/.local/share/periwinkle/checkpoints-1"),
        say("3"),
        run("touch d"),
        say("4"),
    ]);
    let printed = scene.plain("c\nd\n/rewind 5 files\n/rewind 1 files");
    let (later, earlier) = printed.split_once("removed d").unwrap();
    has!(later; ! "are not rewound");
    has!(earlier, "are not rewound");
}

#[test]
#[cfg(unix)]
fn a_kill_during_a_checkpoint_or_an_undo_loses_nothing() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..8 {
        let command = "for n in 1 2 3; do rm -r d$n; echo $n >d$n; done; rm f*; mkdir f1; cp -R d4 new; chmod 700 d4; echo $$ >../changed";
        let model = Model::start((round % 2 == 0).then_some(Step::Stall).into_iter().chain([run(command)]));
        let scene = Scene::trusting(&model);
        scene.sh("for n in 1 2 3 4; do mkdir d$n; seq $n 300 | split -l 1 - d$n/x; echo $n >f$n; done");
        let tree =
            || scene.sh("find . -type d -perm 700; find . | sort; find . -type f -exec cksum {} + | sort");
        let before = tree();
        let mut kill_after = |line: &str, wait: &dyn Fn()| {
            let mut script = scene.script();
            script.send(line);
            wait();
            // The moment of the kill is what varies.
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..30_000)));
            script.kill();
        };
        if round % 2 == 0 {
            let mut early = scene.script();
            early.send("first");
            model.request(0);
            std::thread::sleep(std::time::Duration::from_millis(20 + round * 5));
            early.kill();
        }
        kill_after("go", &|| _ = scene.pid("../changed"));
        let after = tree();
        // Unless the turn had ended before the kill, its first undo only warns.
        if !scene.plain("/undo").contains("peri was killed") {
            scene.plain("/redo");
        }
        assert_eq!(tree(), after);
        kill_after("/undo", &|| {
            eventually("the undo begins", PATIENCE, || !scene.exists("new/xaa") || !scene.exists("new/xlk"))
        });
        let (last, first) = if round % 4 < 2 { (&after, &before) } else { (&before, &after) };
        for expected in [first, last] {
            has!(scene.plain(if *expected == before { "/undo\n" } else { "/redo\n" }); ! "left alone");
            assert_eq!(tree(), *expected);
        }
    }
}

#[test]
#[cfg(unix)]
fn hard_cases_end_with_the_right_files() {
    // What is there, the command of each turn, what the user types, and then what `grep -r .` finds.
    let cases: [(&str, &[&str], &str, &str); 7] = [
        ("echo old >a", &["mv a b"], "A\n!echo new >a\n/undo", "a:new b:old"),
        ("mkdir node_modules; echo x >node_modules/x", &["mv node_modules kept"], "A\n/undo", "kept/x:x"),
        ("truncate -s 300M db", &["echo a >a", "rm db"], "A\nB\n/undo", "a:a"),
        ("mkdir app; echo good >app/x", &["touch app/pyvenv.cfg; echo bad >app/x"], "A\n/undo", "app/x:good"),
        (":", &["echo a >a", "echo b >b"], "A\n/rewind 1 conversation\nB\n/rewind 7 files", "a:a"),
        (
            ":",
            &["echo a >a", "echo b >b", "echo c >c"],
            "A\nB\nC\n/rewind 5 files\n/rewind 9 files",
            "a:a b:b",
        ),
        (":", &["echo a >a", "echo b >b"], "A\n/rewind 1 both\nB\n/rewind 4 both\n/redo", "a:a"),
    ];
    for (setup, commands, typed, expected) in cases {
        let model = Model::start(commands.iter().flat_map(|command| [run(command), say("Done.")]));
        let scene = Scene::trusting(&model);
        scene.sh(setup);
        let printed = scene.plain(typed);
        assert_eq!(scene.sh("grep -rH . * | sort | xargs").trim(), expected, "{printed}");
    }
}

#[test]
#[cfg(unix)]
fn redo_never_brings_back_a_turn_that_a_later_one_has_replaced() {
    for take_back in ["/undo", "/rewind 1 files"] {
        let model = Model::start([run("touch one"), say("1"), run("touch two"), say("2")]);
        let scene = Scene::trusting(&model);
        has!(scene.plain(&format!("a\n{take_back}\nb\n/undo\n/redo\n/redo")), "nothing to redo");
        assert!(scene.exists("two") && !scene.exists("one"), "{take_back}");
    }
}

#[test]
#[cfg(unix)]
fn a_turn_whose_undo_was_blocked_does_not_stand_in_the_way_of_a_later_redo() {
    let model = Model::start([run("touch one"), say("1"), run("touch two"), say("2")]);
    let scene = Scene::trusting(&model);
    has!(scene.plain("a\n!echo mine >one\n/undo\nb\n/undo\n/redo"), "restored two");
}

#[test]
#[cfg(unix)]
fn an_undo_that_is_blocked_says_so_and_can_be_tried_once_more() {
    let model = Model::start([run("touch first"), say("1"), run("echo 1 >one"), say("2")]);
    let scene = Scene::trusting(&model);
    has!(scene.plain("a\nb\n!echo mine >>one\n/undo"), "tries this turn once more"; ! "Took back");
    has!(scene.peri(&["exec", "/diff", "all"], "").stdout, "one", "first");
    scene.write("one", "1\n");
    has!(scene.peri(&["exec", "/undo"], "").stderr, "Took back", "removed one");
    scene.plain("/redo");
    scene.write("one", "1\nmine\n");
    let printed = scene.plain("/undo\n/undo\n/undo");
    has!(printed, "goes on to the turn before", "removed first");
    assert_eq!((scene.read("one"), model.requests().len()), ("1\nmine\n".into(), 4));
}

#[test]
#[cfg(unix)]
fn a_turn_that_was_killed_ends_when_it_is_resumed_and_is_not_undone_unseen() {
    let model = Model::start([run("echo $$ >made; sleep 600")]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    script.send("go");
    scene.pid("made");
    script.kill();
    scene.write("mine", "");
    let resumed = |lines: &str| scene.peri(&["--plain", "--continue"], lines).stdout;
    has!(resumed("!touch later\n/rewind 1 files"), "peri was killed", "changed made", "changed mine"; ! "changed later");
    assert!(scene.exists("made") && scene.exists("mine"));
    has!(resumed("/undo"), "removed made"; ! "removed later");
}

#[test]
#[cfg(unix)]
fn after_a_restart_undo_reaches_the_last_conversation_and_leaves_no_note_in_the_new_one() {
    let model = Model::start([run("touch made")]);
    let scene = Scene::trusting(&model);
    scene.exec();
    has!(scene.plain("!true\n/undo\nhello"), "removed made");
    has!(model.last().text(); ! "The user ran /undo");
}

#[test]
#[cfg(unix)]
fn a_rewind_lists_each_file_once_and_says_that_undone_turns_stay_so() {
    let model = Model::start([1, 2, 3].into_iter().flat_map(|n| [run(&format!("echo {n} >>a")), say("Ok.")]));
    let scene = Scene::trusting(&model);
    scene.write("a", "0\n");
    let printed = scene.plain("x\ny\nz\n/rewind 1 files");
    assert_eq!(printed.matches("restored a").count(), 1, "{printed}");
    let resumed = |lines: &str| scene.peri(&["--plain", "--continue"], lines).stdout;
    has!(resumed("/rewind 9 files"); ! "/undo has not");
    has!(resumed("/undo\n/rewind 9 files"), "/undo has not been brought back");
    assert_eq!(scene.read("a"), "0\n1\n");
}

/// Waits until the user has created `../go`, so that what follows happens between turns.
#[cfg(unix)]
const AFTER_THE_TURN: &str = "until [ -e ../go ]; do sleep 0.01; done";

#[test]
#[cfg(unix)]
fn what_a_job_does_between_turns_is_taken_back_only_by_name() {
    let job = background(&format!("{AFTER_THE_TURN}; rm notes"));
    let model = Model::start([write("f", "f\n"), job, say("Started."), say("It has ended.")]);
    let scene = Scene::trusting(&model);
    scene.write("notes", "mine\n");
    let mut tui = scene.tui();
    tui.enter("go").wait_for("1 file changed");
    scene.write("../go", "");
    tui.wait_for("while a job ran: 1 file changed");
    tui.wait_for("It has ended.");
    scene.write("later", "mine\n");
    tui.enter("/undo").wait_for("Files have changed between turns");
    assert!(!scene.exists("f") && !scene.exists("notes"));
    tui.enter("/undo 2").wait_for("usage: /undo [jobs]");
    tui.enter("/undo jobs").wait_for("restored notes");
    assert_eq!([scene.read("notes"), scene.read("later")], ["mine\n"; 2]);
    drop(tui);
    has!(scene.peri(&["exec", "/redo jobs"], "").stderr, "removed notes");
    has!(scene.plain("/diff jobs\n/redo\n"), "notes (deleted", "restored f");
}

#[test]
#[cfg(unix)]
fn an_interval_holds_no_turns_changes_and_no_undo() {
    let model = Model::start([background("touch started; sleep 600"), say("1"), write("f", "f\n"), say("2")]);
    let scene = Scene::trusting(&model);
    let printed = scene.plain("a\n!touch early\nb\n!touch late\n/undo\n!touch last\n");
    has!(printed, "removed f"; ! "removed late");
    has!(scene.plain("/undo jobs\n"), "removed last"; ! "restored f", "late");
    has!(scene.plain("/undo jobs\n"), "removed late"; ! "removed f", "early");
    has!(scene.plain("/undo jobs\n/undo jobs\n"), "removed early", "no changes by jobs to undo");
}

/// A job that may write and runs for as long as peri does, in a turn that changes nothing in the workspace.
#[cfg(unix)]
fn with_a_job() -> (Model, Scene) {
    let model = Model::start([background("touch ../started; sleep 600"), say("Started.")]);
    let scene = Scene::trusting(&model);
    (model, scene)
}

#[test]
#[cfg(unix)]
fn an_interval_can_be_brought_back_whatever_has_changed_since() {
    let (_model, scene) = with_a_job();
    scene.plain("go\n!echo first >essay\n/undo jobs\n!touch other\n/redo jobs\n");
    assert_eq!(scene.sh("ls; cat essay"), "essay\nother\nfirst\n");

    // Two intervals that disagree about a file come back in the reverse order of their undoing.
    let (_model, scene) = with_a_job();
    scene.plain("go\n!echo first >essay\n/undo jobs\n!echo second >essay\n/undo jobs\n/redo jobs\n");
    assert_eq!(scene.read("essay"), "second\n");
    has!(scene.plain("/redo jobs\n"), "left alone essay");
    scene.plain("!rm essay\n/undo jobs\n/redo jobs\n");
    assert_eq!(scene.read("essay"), "first\n");
}

#[test]
#[cfg(unix)]
fn looking_at_an_interval_does_not_end_it_and_other_commands_point_to_it() {
    let (_model, scene) = with_a_job();
    let printed = scene.plain("go\n/diff\n!touch early\n/diff\n/diff jobs\n!touch late\n/undo jobs\n/undo\n");
    has!(printed, "early (new", "removed early\n  removed late");
    assert_eq!(printed.matches("/diff jobs shows that").count(), 1, "{printed}");
}

#[test]
#[cfg(unix)]
fn a_rewind_that_a_job_has_blocked_says_so_and_can_be_repeated() {
    let model = Model::start([run("echo turn >a"), background("sleep 600"), say("Started.")]);
    let scene = Scene::trusting(&model);
    scene.write("a", "old\n");
    let printed = scene.plain("go\n!echo job >>a\n/rewind 1 files\n/undo jobs\n/rewind 1 files\n");
    has!(printed, "No file could be rewound", "/undo jobs takes it back", "The files have been rewound");
    assert_eq!(scene.read("a"), "old\n");
}

#[test]
#[cfg(unix)]
fn an_interval_that_was_cut_off_holds_no_later_undo() {
    let model = Model::start([write("f", "f\n"), background("sleep 600"), say("Started.")]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    script.send("go").until("1 file changed");
    script.kill();
    has!(scene.plain("/undo\n/undo jobs\n"), "removed f", "no changes by jobs to undo");
}
