//! A snapshot of each visible state.

use insta::assert_snapshot;

use super::*;

#[test]
fn first_screens() {
    assert_snapshot!("welcome", Rig::new(80, 14).screen());
    assert_snapshot!(
        "welcome_without_a_model",
        Rig::new(80, 14).events([Event::Status(Status { model: None, ..status() })]).screen()
    );
    assert_snapshot!(
        "help",
        Rig::new(80, 29)
            .events([Event::Help {
                text: "/new  Start\n/shell [use WHICH|auto|refresh|wsl NAME]  Choose".into()
            }])
            .screen()
    );
}

#[test]
fn transcript() {
    let reasoning = Event::Reasoning { text: "First this.\nThen that.".into() };
    assert_snapshot!(
        "markdown",
        Rig::new(60, 34).events([Event::User { text: "Fix it".into() }, reasoning, said(MARKDOWN)]).screen()
    );
    let edit = Call {
        by_user: false,
        id: 3,
        agent: Some("tidy up".into()),
        action: Action::Edit {
            path: "a.rs".into(),
            diff: "@@ -1,2 +1,2 @@\n same\n-old\n+new\n".into(),
            is_new: false,
            files: Vec::new(),
        },
    };
    let mut rig = Rig::new(70, 34);
    rig.events([
        Event::CallStart(command(1, "cargo test")),
        ended(1, 101, &numbered(0..50)),
        Event::CallStart(command(2, "true")),
        ended(2, 0, ""),
    ]);
    rig.events([
        Event::CallStart(edit),
        Event::CallEnd(CallEnd { id: 3, ok: true, summary: "+1 -1".into(), ..CallEnd::default() }),
    ]);
    rig.events(
        [Level::Info, Level::Warning, Level::Error]
            .map(|level| Event::Notice { level, text: format!("{level:?} notice") }),
    );
    assert_snapshot!("cards", rig.screen());
    assert_snapshot!("pager", rig.resize(70, 12).control('o').key(KeyCode::Left).key(KeyCode::Left).screen());
    assert_snapshot!("search", rig.text("/LINE 31").screen());
}

#[test]
fn working() {
    let usage = Usage { context_tokens: 42_100, context_window: Some(200_000), cost: Some(0.42) };
    let mut rig = Rig::new(100, 16);
    rig.events([
        Event::Status(Status { approve: ApprovalMode::All, jobs: 2, usage, ..status() }),
        Event::Busy,
        Event::CallStart(command(1, "make")),
    ]);
    rig.events([
        Event::CallOutput { id: 1, text: "built a\n".into(), partial: "50%".into() },
        Event::Queue { lines: vec!["then\nthis".into(), "/shell use zsh".into()], steering: 1 },
    ]);
    assert_snapshot!("running_with_a_queue", rig.after(3000).text("!ls").screen());
    assert_snapshot!("smallest", rig.resize(20, 5).screen());
    assert_snapshot!("scrolled_up", rig.resize(60, 12).key(KeyCode::PageUp).screen());
}

#[test]
fn questions() {
    let mut rig = Rig::new(80, 16);
    assert_snapshot!(
        "question",
        rig.events([question(command(1, "cargo test\u{202e} \x1b[8m"))]).after(500).screen()
    );
    assert_snapshot!("question_smallest", rig.resize(20, 5).screen());
    assert_snapshot!("question_note", rig.resize(80, 16).text("nuse make").screen());
    let mut rig = Rig::new(80, 16);
    assert_snapshot!(
        "question_long_with_a_draft",
        rig.text("half a thought")
            .events([question(command(1, &numbered(0..40)))])
            .key(KeyCode::PageDown)
            .screen()
    );
}

#[test]
fn panels() {
    let mut rig = Rig::new(80, 14);
    assert_snapshot!(
        "picker_loading",
        rig.events([Event::Menu(Menu { loading: true, ..shells() })]).key(KeyCode::Down).screen()
    );
    let failed =
        Menu { error: Some("wsl.exe did not list the distributions within 3 seconds".into()), ..shells() };
    assert_snapshot!(
        "picker_filtered_with_an_error",
        rig.events([Event::MenuUpdate(failed)]).text("git").screen()
    );
    let job = MenuItem {
        remove: Some("/task end".into()),
        ..MenuItem::new("job_1", ["job_1", "running", "3.0s", "npm run dev"], "/task attach".into())
    };
    let jobs = [
        Event::Menu(Menu::new(Topic::Jobs, "Jobs", "", vec![job])),
        Event::JobLog { id: "job_1".into(), text: "listening\nGET /".into() },
    ];
    assert_snapshot!("jobs", rig.events(jobs).screen());
    assert_snapshot!("history", Rig::new(80, 14).text("one\ntwo\n").control('r').screen());
    let choices = [("/set", "Show settings"), ("/shell", "Choose the shell")]
        .map(|(line, help)| Completion { line: line.into(), help: help.into() });
    assert_snapshot!(
        "completions",
        Rig::new(80, 14)
            .text("/s")
            .events([Event::Completions { line: "/s".into(), choices: choices.into() }])
            .screen()
    );
}
