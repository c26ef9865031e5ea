//! An editor's side of `peri acp`.

use serde_json::{Value, json};

use super::{Scene, Script};

/// One session of `peri acp`, whose user refuses whatever is asked.
pub struct Acp {
    pub script: Script,
    pub session: Value,
    pub updates: Vec<Value>,
    /// The text of those.
    pub seen: String,
}

impl Acp {
    pub fn open(scene: &Scene) -> Self {
        let mut acp = Self {
            script: scene.start(&["acp"]),
            session: Value::Null,
            updates: Vec::new(),
            seen: String::new(),
        };
        acp.session =
            acp.request("session/new", json!({"cwd": scene.work, "mcpServers": []}))["result"]["sessionId"]
                .take();
        acp
    }

    pub fn exchange(&mut self, line: &str) -> Value {
        self.script.send(line);
        self.response()
    }

    pub fn response(&mut self) -> Value {
        loop {
            let message: Value = self.script.until("").parse().expect("only protocol goes to stdout");
            if message["method"].is_null() {
                return message;
            }
            if message["method"] == "session/request_permission" {
                self.script.send(
                    &json!({"id": message["id"], "result": {"outcome": {"outcome": "cancelled"}}})
                        .to_string(),
                );
            }
            self.updates.push(message["params"]["update"].clone());
            self.seen += message["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
        }
    }

    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = self.session.clone();
        self.exchange(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string())
    }

    pub fn prompt(&mut self, text: &str) -> Value {
        self.request("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }
}
