//! Settings files, `/set`, trust, and `AGENTS.md`.

use crate::support::*;

/// The ways that editors save the same text.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(to_bytes).collect();
    [text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn each_setting_shows_its_value_and_source() {
    for bytes in as_saved("# mine\nApprove = \"EDITS\"\nmodel_retries = 1\ndeny = [\"é\"]\n") {
        let scene = Scene::new().flags(&["--set", "max-child-agents=1", "--set", "deny=git push"]);
        scene.user_settings(bytes);
        scene.write(".periwinkle/Settings.toml", "model-retries = 2");
        has!(
            scene.plain("/set\n/set shell-max-background-jobs 3"),
            "approve = \"edits\"  (user settings)",
            "model-retries = 2  (project settings)",
            "max-child-agents = 1  (this run)",
            "deny = [\"é\", \"git push\"]",
            "shell-max-background-jobs = 10  (default)",
            "shell-max-background-jobs = 3  (this run)",
            "shell-background-log-max-bytes = 8388608"
        );
    }
}

#[test]
fn a_mistake_names_the_file_the_line_and_the_nearest_key() {
    let cases = [
        (
            "\n\nshell-max-jobs = 3",
            "line 3: unknown setting `shell-max-jobs`; did you mean `shell-max-background-jobs`?",
        ),
        ("\napprove = \"sometimes\"", "line 2: wrong value for `approve`"),
        ("model = ", "line 1: "),
        ("shell-output-encoding = \"klingon\"", "is not an encoding"),
    ];
    for (text, message) in cases {
        let scene = Scene::new();
        scene.user_settings(text);
        has!(scene.peri(&["--plain"], "").stderr, "settings.toml, ", message);
    }
    has!(
        Scene::new().plain("/set aprove all\n/set model-retries many"),
        "did you mean `approve`?",
        "wrong value for `model-retries`"
    );
}

#[test]
fn a_projects_loosening_settings_wait_for_trust_and_again_after_a_change() {
    let (model, elsewhere) = (Model::start([]), Model::start([]));
    let scene = Scene::new();
    scene.user_settings(format!("model = \"compat/mock\"\nbase-url = \"{}\"", model.url));
    let project = format!(
        "approve = \"all\"\nallow = [\"rm\"]\nshell-pass-env = [\"X\"]\nbase-url = \"{}\"\ndeny = [\"curl\"]\n",
        elsewhere.url
    );
    scene.write(".periwinkle/settings.toml", &project);
    has!(
        scene.plain("/set\ngo"),
        "ignored until you accept them with /trust",
        elsewhere.url,
        "approve = \"auto\"",
        "allow = []",
        "shell-pass-env = []",
        "deny = [\"curl\"]"
    );
    assert_eq!((model.requests().len(), elsewhere.requests().len()), (1, 0));

    scene.plain("/trust");
    has!(scene.plain("/set approve"), "approve = \"all\"  (project settings)"; ! "/trust");
    scene.write(".periwinkle/settings.toml", project.replace("\"rm\"", "\"sh\""));
    has!(scene.plain("/set approve"), "/trust", "approve = \"auto\"");
    assert_eq!(scene.files("work").len(), 1);
}

#[test]
fn agents_files_are_added_from_the_users_own_down_to_the_workspace() {
    for bytes in as_saved("in the\nmiddle é") {
        let model = Model::start([]);
        let scene = Scene::new().with_model(&model).flags(&["-C", "repo/a/b"]);
        for (path, text) in [
            ("../home/.config/periwinkle/AGENTS.md", "my own"),
            ("AGENTS.md", "above the repository"),
            ("repo/.git/HEAD", ""),
            ("repo/AGENTS.md", "the root"),
            ("repo/a/b/agents.md", "nearest"),
        ] {
            scene.write(path, text);
        }
        scene.write("repo/a/AGENTS.md", bytes);
        scene.exec();
        let system = model.last().said_by("system").remove(0);
        assert!(
            ["my own", "the root", "\nin the\nmiddle é\n", "nearest"]
                .map(|text| system.find(text).unwrap())
                .is_sorted()
        );
        has!(system; ! "above the repository");
    }
}

#[test]
#[cfg(unix)]
fn an_agents_file_that_is_huge_or_links_out_is_left_out_with_a_warning() {
    let model = Model::start([]);
    let scene = Scene::new().with_model(&model);
    scene.write("../home/.config/periwinkle/AGENTS.md", "x".repeat(200_000));
    std::os::unix::fs::symlink(scene.write("../home/diary", "private words"), scene.work.join("AGENTS.md"))
        .unwrap();
    has!(scene.exec().stderr, "limit of 128 KiB", "out of the repository");
    has!(model.last().text(); ! "private words", "xxxx");
}
