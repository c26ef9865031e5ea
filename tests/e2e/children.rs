//! Child agents.

use serde_json::json;

use crate::support::*;

fn delegate(task: &str) -> Step {
    call("delegate", json!({"task": task}))
}

/// Parent and child ask at the same time, so each request takes the next step of its own side.
fn two_sided(parent: Vec<Step>, child: Vec<Step>) -> Model {
    let sides = std::sync::Arc::new(std::sync::Mutex::new([parent.into_iter(), child.into_iter()]));
    Model::start((0..20).map(|_| {
        let sides = sides.clone();
        Step::then(move |request| {
            sides.lock().unwrap()[usize::from(request.said_by("system")[0].contains("You are a child"))]
                .next()
                .unwrap_or_else(|| say("Done."))
        })
    }))
}

#[test]
fn a_child_has_a_fresh_context_cannot_delegate_and_its_jobs_end_with_it() {
    let model = Model::start([
        delegate("count the files"),
        background("echo $$ >pid; sleep 600"),
        run("until [ -s pid ]; do sleep 0.01; done"),
        delegate("deeper"),
        say("There are 3."),
        run("kill -0 $(cat pid)"),
    ]);
    let scene = Scene::trusting(&model);
    assert_eq!(scene.peri(&["exec", "the parent's words"], "").stdout, "Done.\n");
    has!(model.request(1).text(), "count the files"; ! "parent's words", "\"name\":\"delegate\"");
    has!(model.request(4).said_by("tool")[2], "cannot delegate");
    has!(model.results()[0], "There are 3.", "Its jobs ended with it");
    has!(model.results()[1], "Exit Code: 1");
}

#[test]
fn a_background_child_is_a_job_with_a_snapshot_of_the_shell() {
    let child =
        vec![run("until [ -e go ]; do sleep 0.02; done"), run("echo ${0##*/} >shell"), say("The report.")];
    let second = delegate("another").with(json!({"is_background": true}));
    let model = two_sided(
        vec![delegate("look").with(json!({"is_background": true})), second, say("Started."), say("Woken.")],
        child,
    );
    let scene = Scene::trusting(&model).flags(&["--shell", "sh", "--set", "max-child-agents=1"]);
    let mut script = scene.script();
    has!(script.send("go").until("Started."), "the limit (max-child-agents)");
    has!(script.send("/shell use bash").send("/task list").until("· child agent: look"), "running");
    scene.write("go", "");
    script.until("Woken.");
    assert_eq!(scene.read("shell"), "sh\n");
    has!(model.last().said_by("user")[1], "The report.");
}

#[test]
fn cancelling_a_child_ends_its_processes() {
    let parent = vec![
        delegate("wait").with(json!({"is_background": true})),
        run("until [ -s pid ]; do sleep 0.01; done"),
        task("cancel", json!({})),
        run("kill -0 $(cat pid)"),
    ];
    let model = two_sided(parent, vec![run("echo $$ >pid; sleep 600")]);
    Scene::trusting(&model).exec();
    has!(model.results()[2], ": cancelled");
    has!(model.results()[3], "Exit Code: 1");
}

#[test]
fn a_childs_question_reaches_the_user_labelled() {
    let model = Model::start([delegate("tidy up"), run("touch made")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Child agent \"tidy up\": Run this in Bash?");
    tui.keys("\r").wait_for("exit 0");
    assert!(scene.exists("made"));
}

#[test]
fn a_childs_task_is_never_restarted_as_a_command() {
    let model = Model::start([delegate("look; touch ran").with(json!({"is_background": true}))]);
    let scene = Scene::asking(&model);
    let mut script = scene.script();
    let said = script.send("go").until("job_");
    script.send(&format!("/task restart {}", job_id(&said).unwrap()));
    has!(script.finish(), "only a command can be restarted");
    assert!(!scene.exists("ran"));
}

#[test]
fn the_middle_of_a_long_report_is_in_a_log() {
    let report = ["x ".repeat(20_000), "needle".into(), " y".repeat(20_000)].concat();
    let model =
        Model::start([delegate("look"), say(&report), run("grep -o needle ../tmp/peri-*/result_*.log")]);
    Scene::trusting(&model).exec();
    let results = model.last().said_by("tool");
    has!(results[0], "left out", "More of the output is in "; ! "needle");
    has!(results[1], "needle\n");
}
