//! The shell that peri keeps open in a container. It says what is there, and cleans up when its stdin closes.
//!
//! An engine keeps a terminal open after its `exec` has been killed, so the keeper hangs up on such commands. In a
//! throw-away container it is the first process, and its end has the container removed.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::shell::{far, wrapper};

/// The exit code that says that the folder is not there.
pub const NO_FOLDER: i32 = 3;
/// A slower engine finishes removing the container after peri has gone.
const REMOVAL_TIME: Duration = Duration::from_secs(10);

/// Gives the user `$2` a name and a home. `owner` stands for the workspace's owner as the container sees that, which
/// under a rootless engine is root. There, any other ID of this machine's would be a stranger's.
const ADD_USER: &str = r#"user=$2; [ "$user" != owner ] || user=$(ls -nd . | { read -r _ _ uid gid _; echo "$uid:$gid"; })
{ read -r _ outer _ </proc/self/uid_map && [ "$outer" = "${2%:*}" ] && user=0:0; } 2>/dev/null
HOME=$({ while IFS=: read -r _ _ uid _ _ home _; do [ "$uid" != "${user%:*}" ] || exec echo "$home"; done </etc/passwd; } 2>/dev/null)
[ -d "$HOME" ] || { HOME=/home/peri; mkdir -p $HOME /etc; chown "$user" $HOME; echo "peri:x:$user::$HOME:/bin/sh" >>/etc/passwd; }"#;

/// A line is a relay's ID, to hang up on now, or `later` and one to hang up on at the end. The loop is a subshell, so
/// that the first process is waiting, and reaps what is orphaned.
const SERVE: &str = r#"system=$([ ! -r /etc/os-release ] || { . /etc/os-release; echo "$PRETTY_NAME"; })
case $(ls --help 2>&1) in *BusyBox*) tools='BusyBox tools (not GNU)' ;; *) tools='GNU tools' ;; esac
printf 'peri-host\t%s\t%s\t%s\t%s\n' "${system:-Linux}, $(uname -m), $tools" "$user" "$HOME" "$(pwd)"
exec >/dev/null 2>&1; trap '' HUP INT TERM
hang_up() { for id; do kill -HUP $(grep -ls "$id" /proc/[0-9]*/cmdline | cut -d/ -f3); done; }
(while read -r id later; do if [ "$later" ]; then all="$all $later"; else hang_up "$id"; fi; done; hang_up $all); exit"#;

/// The arguments that run the keeper in `folder`. With a `user`, it makes that user known to the container.
pub fn arguments(folder: &str, user: Option<&str>) -> Vec<String> {
    let enter = format!(r#"user= all=; cd -- "${{1:-.}}" 2>/dev/null || exit {NO_FOLDER}"#);
    let script = [enter.as_str(), &far::probe(), user.map_or("", |_| ADD_USER), SERVE].join("\n");
    wrapper::script(&script, &[folder].into_iter().chain(user).collect::<Vec<_>>())
}

pub struct Keeper {
    pub orders: UnboundedSender<String>,
    closing: CancellationToken,
}

impl Keeper {
    pub fn new(mut child: Child) -> Self {
        let (orders, mut received) = unbounded_channel::<String>();
        let closing = CancellationToken::new();
        let (mut stdin, closed) = (child.stdin.take().expect("a lifeline has a stdin"), closing.clone());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    biased;
                    Some(order) = received.recv() => drop(stdin.write_all(format!("{order}\n").as_bytes()).await),
                    () = closed.cancelled() => break,
                    _ = child.wait() => break,
                }
            }
            drop(stdin);
            let _ = child.wait().await;
        });
        Self { orders, closing }
    }

    pub fn is_lost(&self) -> bool {
        self.orders.is_closed()
    }

    /// Has the terminal of the relay `id` hung up if peri dies.
    pub fn watch(&self, id: &str) {
        let _ = self.orders.send(format!("later {id}"));
    }

    /// Returns once the keeper has ended.
    pub async fn close(&self) {
        self.closing.cancel();
        let _ = tokio::time::timeout(REMOVAL_TIME, self.orders.closed()).await;
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
