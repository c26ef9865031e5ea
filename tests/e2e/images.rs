//! Pictures, from each source to each API.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::providers::APIS;
use crate::support::*;

const PNG_START: &str = "iVBORw0KGgo";

/// `width` tells pictures apart.
pub fn png(width: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    RgbImage::new(width, 10).write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png).unwrap();
    bytes
}

pub fn encoded(width: u32) -> String {
    BASE64_STANDARD.encode(png(width))
}

fn count(request: &Request) -> usize {
    request.text().matches(PNG_START).count()
}

fn read(path: &str) -> Step {
    call("read_file", json!({"path": path}))
}

/// The place of each picture in a request, without the indices.
fn places(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::String(text) if text.contains(PNG_START) => vec![path.to_owned()],
        Value::Array(items) => items.iter().flat_map(|item| places(item, path)).collect(),
        Value::Object(fields) => {
            let role = value["role"].as_str().map(|role| format!(":{role}")).unwrap_or_default();
            fields.iter().flat_map(|(name, field)| places(field, &format!("{path}{role}/{name}"))).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn every_api_gets_a_users_picture_and_a_tools_where_it_takes_them() {
    for api in APIS {
        let both =
            [("read_file", json!({"path": "chart"})), ("run_shell_command", json!({"command": "echo"}))];
        let model = api.start([calls(both)]);
        let scene = api.scene(&model).flags(&["--attach", "mine.png"]);
        scene.write("mine.png", png(1));
        scene.write("chart", png(2));
        scene.exec();
        assert_eq!(model.refusals(), [""; 0], "{}", api.provider);
        let expected = match api.provider {
            "anthropic" => {
                ["/messages:user/content/source/data", "/messages:user/content/content/source/data"]
            }
            "openai" | "azure" => ["/input:user/content/image_url", "/input/output/image_url"],
            "gemini" => [
                "/contents:user/parts/inlineData/data",
                "/contents:user/parts/functionResponse/parts/inlineData/data",
            ],
            "ollama" => ["/messages:user/images"; 2],
            _ => ["/messages:user/content/image_url/url"; 2],
        };
        assert_eq!(places(&model.last().body, ""), expected, "{}", api.provider);
        has!(model.last().text(), "[image: mine.png]", "chart is an image of 2x10.");
    }
}

#[test]
fn a_dragged_or_mentioned_picture_shows_as_a_label_and_survives_a_resume() {
    let model = Model::start([say("Seen.")]);
    let scene = Scene::asking(&model);
    let dragged = scene.write("Screen Shot.PNG", png(1));
    scene.write("b.png", png(2));
    let mut tui = scene.tui();
    tui.burst(&format!("\x1b[200~'{}' \x1b[201~", dragged.display())).wait_for("[image 1: Screen Shot.PNG]");
    has!(tui.keys("and @b.png, not @none.png.\r").wait_for("Seen."), "[image: b.png], not @none.png.");
    tui.keys("/quit\r").wait();

    scene.sh("rm *.PNG b.png");
    has!(scene.peri(&["--plain", "--continue"], "again").stdout, "[image: b.png]");
    has!(model.last().text(), &encoded(1), &encoded(2));
    has!(scene.stored_text(); ! PNG_START);
}

#[test]
fn piped_text_sends_no_picture() {
    let model = Model::start([]);
    let scene = Scene::asking(&model);
    scene.write("private.png", png(1));
    scene.peri(&["exec"], "see @private.png");
    assert_eq!(count(&model.last()), 0);
}

#[test]
fn old_pictures_leave_the_context_and_the_model_is_told() {
    let model = Model::start((1..=9).map(|width| read(&format!("{width}.png"))));
    let scene = Scene::asking(&model);
    (1..=9).for_each(|width| drop(scene.write(&format!("{width}.png"), png(width))));
    scene.exec();
    assert_eq!((count(&model.request(8)), count(&model.last())), (8, 4));
    has!(model.last().text(), &encoded(9), "has left the context"; ! &encoded(5));
    scene.peri(&["--plain", "--continue"], "more\n".repeat(11));
    assert_eq!((count(&model.request(10)), count(&model.last())), (4, 0));
}

#[test]
fn a_refused_picture_does_not_block_the_conversation() {
    for refusal in [
        (400, "unknown variant `x`"),
        (500, "image input is not supported"),
        (404, "No endpoints take image input"),
    ] {
        let (status, message) = refusal;
        let refuse = raw(&format!("{status} No"), json!({"error": {"message": message}}).to_string());
        let model = Model::start([read("a.png"), refuse, say("Blind.")]);
        let scene = Scene::asking(&model);
        scene.write("a.png", png(1));
        has!(scene.plain("look\nmore"), "sent again without its images", "Blind.", "Done."; ! "error:");
        has!(model.last().text(), "You cannot see the image here", message; ! PNG_START);
    }
}

#[test]
fn a_damaged_or_oversized_picture_gets_a_clear_error() {
    let model = Model::start([read("cut.png"), read("notes")]);
    let scene = Scene::asking(&model);
    scene.write("cut.png", &png(300)[..50]);
    scene.write("notes", "GIF89a is the header\n");
    std::fs::File::create(scene.work.join("huge.png")).unwrap().set_len(65 << 20).unwrap();
    scene.exec();
    has!(model.results()[0], "cut.png cannot be shown: the image is damaged");
    has!(model.results()[1], "GIF89a is the header");
    let requests = model.requests().len();
    for (name, cause) in [("cut.png", "damaged"), ("huge.png", "64 MiB"), ("none.png", "No such file")] {
        let finished = scene.peri(&["exec", "--attach", name, "look"], "");
        has!(finished.stderr, &format!("{name} could not be attached"), cause);
        assert_eq!(finished.code, Some(1));
    }
    assert_eq!(model.requests().len(), requests);
}
