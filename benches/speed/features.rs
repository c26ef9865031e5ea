//! Each feature at a usual size and at ten times that.

use std::path::PathBuf;

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::*;
use crate::timing::*;

/// What is timed, with `N` for the size; the larger size; and how, in milliseconds.
type Feature = (&'static str, usize, fn(usize) -> f64);

const FEATURES: &[Feature] = &[
    // First, because it times a launch, which slows as this process fills with recorded requests.
    ("resume N MB in the TUI", 50, resume),
    ("migrate N MB of format 1", 50, migrate),
    ("a turn with N skills", 200, skills),
    ("/diff of N files", 5000, |files| after_changing(files, "/diff\r", "  new")),
    ("/undo of N files", 5000, |files| after_changing(files, "/undo\r", "restored")),
    ("/shell panel, N PATH entries", 200, shell_panel),
    ("call with approval parsing, N parts", 20, |parts| {
        median(gaps(
            (0..50).map(|n| run(&vec![format!("echo 'a {n}' 2>&1"); parts].join(" && "))),
            Scene::new().flags(&["--approve", "ask"]),
        ))
    }),
    ("call judged by walking N files", 100_000, |files| {
        gaps([run("grep -r x .; touch refused")], tree(files).flags(&["--approve", "ask"]))[0]
    }),
    ("call outside the sandbox, of N", 200, |calls| median(trusted(touches(calls)))),
    ("call in the sandbox, of N", 200, |calls| median(gaps(touches(calls), Scene::new()))),
    ("first sandboxed call, N files", 100_000, |files| gaps(touches(1), tree(files))[0]),
    ("read a photo of N megapixels", 20, photo),
    ("Nth call of a conversation", 1000, |calls| {
        median(trusted((0..calls).map(|n| run(&format!("echo {n}")))).split_off(calls - 10))
    }),
    ("job launch, N so far", 200, |jobs| job_steps(jobs, 0)),
    ("job cancel, N so far", 200, |jobs| job_steps(jobs, 1)),
    ("peek of an N kB log", 8000, |kb| {
        trusted([
            background(&format!("yes | head -c {kb}000")),
            task("wait", json!({})),
            task("peek", json!({})),
        ])[2]
    }),
    ("one line of N MB", 200, |mb| trusted([run(&format!("head -c {mb}000000 /dev/zero | tr '\\0' x"))])[0]),
    ("edit a file of N MB", 20, edit),
    ("SSH call, Nth", 50, |calls| {
        gaps((0..calls).map(|n| run(&format!("echo {n}"))), sshd::remote(Scene::new(), "bash"))[calls - 1]
    }),
    ("/resume panel, N conversations", 5000, list),
    ("paste N kB", 1000, |kb| {
        in_tui(Scene::new(), &format!("\x1b[200~{}\x1b[201~ж", "123456789\r".repeat(kb * 100)), "ж")
    }),
    ("stream an N-line code block", 5000, stream_code),
    ("@ among N files", 100_000, |files| in_tui(tree(files), &format!("@file{}x", files - 1), "x.txt")),
    ("key, 99th percentile, N entries", 10_000, key_among_entries),
    ("key, 99th percentile, N MB floods", 200, key_in_flood),
    ("N calls through exec", 100, |calls| through(calls, |scene| millis(|| scene.exec()))),
    ("N calls through --plain", 100, |calls| through(calls, |scene| millis(|| scene.plain("go")))),
    ("N calls through the TUI", 100, |calls| through(calls, |scene| in_tui(scene, "go\r", "Done."))),
    ("N calls through ACP", 100, |calls| through(calls, acp_turn)),
    ("N calls through peri mcp", 100, served),
];

pub fn run_all() {
    for (name, size, measure) in FEATURES.iter().filter(|(name, ..)| is_wanted(&format!("feature {name}"))) {
        let [usual, large] = [size / 10, *size]
            .map(|size| format!("N={size:<7}{:>8.1} ms", median((0..3).map(|_| measure(size)).collect())));
        println!("{name:<40}{usual}    {large}");
    }
}

fn touches(calls: usize) -> impl Iterator<Item = Step> {
    (0..calls).map(|n| run(&format!("echo {n} >made")))
}

fn photo(megapixels: usize) -> f64 {
    let side = ((megapixels * 1_000_000) as f64).sqrt() as u32;
    let picture =
        image::RgbImage::from_fn(side, side, |x, y| [(x / 7) as u8, (y / 5) as u8, (x ^ y) as u8].into());
    let scene = Scene::new();
    picture.save(scene.work.join("photo.jpg")).unwrap();
    gaps([call("read_file", json!({"path": "photo.jpg"}))], scene)[0]
}

fn in_tui(scene: Scene, keys: &str, shown: &str) -> f64 {
    let mut tui = scene.tui();
    millis(|| tui.keys(keys).wait_for(shown))
}

fn through(calls: usize, front_end: fn(Scene) -> f64) -> f64 {
    front_end(Scene::trusting(&Model::start((0..calls).map(|n| run(&format!("echo {n}"))))))
}

fn acp_turn(scene: Scene) -> f64 {
    let mut acp = scene.start(&["acp"]);
    let opened = acp
        .send(
            &json!({"id": 1, "method": "session/new", "params": {"cwd": scene.work, "mcpServers": []}})
                .to_string(),
        )
        .until("sessionId");
    let session = opened.parse::<serde_json::Value>().unwrap()["result"]["sessionId"].take();
    let prompt = json!({"id": 2, "method": "session/prompt", "params": {"sessionId": session, "prompt": [{"type": "text", "text": "go"}]}});
    millis(|| acp.send(&prompt.to_string()).until("end_turn"))
}

fn served(calls: usize) -> f64 {
    let scene = Scene::new().flags(&["--approve", "all"]);
    let mut server = scene.start(&["mcp"]);
    let mut request = |id: usize, method: &str, params| {
        server
            .send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string())
            .until("result")
    };
    let client = json!({"name": "bench", "version": "1"});
    request(
        0,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let echo = |n| json!({"name": "run_shell_command", "arguments": {"command": format!("echo {n}")}});
    millis(|| (1..=calls).for_each(|n| drop(request(n, "tools/call", echo(n)))))
}

fn skills(count: usize) -> f64 {
    let scene = Scene::trusting(&Model::start([]));
    for n in 0..count {
        let front =
            format!("---\nname: skill-{n}\ndescription: Does task {n}, when that is asked for.\n---\n");
        scene.write(&format!("../home/.agents/skills/skill-{n}/SKILL.md"), front + &"A step.\n".repeat(500));
    }
    millis(|| scene.exec())
}

fn after_changing(files: usize, keys: &str, shown: &str) -> f64 {
    let model = Model::start([run("for file in */*.txt; do echo new >>$file; done")]);
    let scene = tree(files).with_model(&model).flags(&["--approve", "all"]);
    let mut tui = scene.tui();
    tui.enter("go").wait_for("/undo");
    millis(|| tui.keys(keys).wait_for(shown))
}

fn migrate(mb: usize) -> f64 {
    let (scene, path) = saved(mb * 100, "seq 1650");
    let message = |line: &str| format!("{}\n", line.parse::<serde_json::Value>().unwrap()["message"]);
    let messages: String = std::fs::read_to_string(&path).unwrap().lines().skip(1).map(message).collect();
    let summary = json!({"summary": {"task": "go", "text": "So far, so good.", "kept": 1}});
    std::fs::write(&path, format!("{}\n{messages}{summary}\n", json!({"format": 1, "project": scene.work})))
        .unwrap();
    millis(|| assert_eq!(scene.peri(&["exec", "--continue", "go"], "").code, Some(0)))
}

fn shell_panel(entries: usize) -> f64 {
    let scene = Scene::new();
    let folders: Vec<_> = (0..entries)
        .map(|number| scene.write(&format!("{number}/tool"), "").with_file_name("").display().to_string())
        .collect();
    in_tui(scene.env("PATH", &format!("{}:/usr/bin", folders.join(":"))), "/shell\r", "Automatic")
}

fn job_steps(jobs: usize, which: usize) -> f64 {
    let gaps = trusted((0..jobs).flat_map(|_| [background("sleep 600"), task("cancel", json!({}))]));
    median(gaps.into_iter().skip(which).step_by(2).skip(jobs - 10).collect())
}

fn edit(mb: usize) -> f64 {
    let scene = Scene::new().flags(&["--approve", "edits"]);
    let half = "an ordinary line of some forty bytes...\n".repeat(mb * 12_500);
    scene.write("big", format!("{half}old\n{half}"));
    gaps([call("edit_file", json!({"path": "big", "old": "old", "new": "new"}))], scene)[0]
}

fn tree(files: usize) -> Scene {
    let scene = Scene::new();
    (0..files).for_each(|number| drop(scene.write(&format!("d{}/file{number}x.txt", number / 100), "")));
    scene
}

/// A scene with one saved conversation of `exchanges`, each a call and its output.
fn saved(exchanges: usize, output: &str) -> (Scene, PathBuf) {
    let scene = Scene::trusting(&Model::start([run(output), say("An **answer** with `code`.")]));
    scene.exec();
    let path = scene.files("home/.local/share/periwinkle/conversations").remove(0);
    let text = std::fs::read_to_string(&path).unwrap();
    let (header, records) = text.split_once('\n').unwrap();
    let messages: Vec<_> =
        records.lines().map(|line| line.parse::<serde_json::Value>().unwrap()["message"].take()).collect();
    let last = json!({"user": {"text": "the very end"}});
    let chain = messages.iter().cycle().take(messages.len() * exchanges).chain([&last]).enumerate();
    let records: String = chain
        .map(|(parent, message)| {
            format!("{}\n", json!({"id": parent + 1, "parent": parent, "message": message}))
        })
        .collect();
    std::fs::write(&path, format!("{header}\n{records}")).unwrap();
    (scene, path)
}

fn resumed(scene: &Scene) -> Terminal {
    let tui = scene.in_terminal(PERI, &["--continue"]);
    tui.wait_for("the very end");
    tui
}

fn resume(mb: usize) -> f64 {
    let (scene, _) = saved(mb * 100, "seq 1650");
    millis(|| resumed(&scene))
}

fn list(conversations: usize) -> f64 {
    let (scene, path) = saved(1, "true");
    (0..conversations).for_each(|number| {
        _ = std::fs::copy(&path, path.with_file_name(format!("{number:012}.jsonl"))).unwrap()
    });
    in_tui(scene, "/resume\r", "Conversations")
}

fn stream_code(lines: usize) -> f64 {
    let (pieces, stream) = std::sync::mpsc::channel();
    let code =
        (0..lines).map(|number| format!("    let value_{number} = compute(\"text\", {number}); // why\n"));
    ["```rust\n".to_owned()]
        .into_iter()
        .chain(code)
        .chain(["```\nThe end.".to_owned()])
        .for_each(|piece| pieces.send(piece).unwrap());
    drop(pieces);
    in_tui(Scene::trusting(&Model::start([Step::Live(stream)])), "go\r", "The end.")
}

fn key_latency(tui: &mut Terminal) -> f64 {
    let latency = |index: usize| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        millis(|| {
            if index.is_multiple_of(2) {
                tui.keys("ж").wait_for("ж")
            } else {
                tui.keys("\x7f").wait_gone("ж")
            }
        })
    };
    percentile((0..300).map(latency).collect(), 0.99)
}

fn key_among_entries(entries: usize) -> f64 {
    key_latency(&mut resumed(&saved(entries.div_ceil(3), "seq 20").0))
}

fn key_in_flood(mb: usize) -> f64 {
    let scene = Scene::new();
    let mut tui = scene.tui();
    tui.keys(&format!("!while :; do seq 999999999 | head -c {mb}000000; done\r")).wait_for("Running");
    key_latency(&mut tui)
}
