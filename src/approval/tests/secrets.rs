//! Which reads could show a secret.

use super::*;

#[test]
fn a_recursive_search_is_judged_by_the_files_that_it_reaches() {
    let project = Project::new();
    assert!(
        project.verdict(Family::Bash, "grep -rn PASSWORD .").concerns[0]
            .to_string()
            .contains("conf/.env is likely to hold a secret")
    );
    project.run("sh", "git add -f conf/.env");
    assert!(
        !project.allows("git grep PASSWORD")
            && !project.allows("git diff --cached")
            && project.allows("git diff --stat")
    );
    project.run("sh", "git -c user.name=t -c user.email=t commit -qm oops; git rm -qf conf/.env");
    let blob = project.run("sh", "git rev-parse HEAD:conf/.env");
    for command in [
        "git diff --cached",
        "git show",
        "git log -p -- '*env' a.txt",
        "git grep PASS HEAD",
        &format!("git show --stat {blob}"),
    ] {
        assert!(!project.allows(command), "{command}");
    }
    assert!(project.allows("git log -p -- a.txt"));
    assert!(project.allows("grep -rn PASSWORD ."));
}

#[test]
fn some_files_are_secret_only_by_what_they_hold() {
    let project = Project::new();
    let commands =
        ["cat .npmrc", "cat site.pem", "cat service-account.json", "cat .git/config", "git remote -v"];
    project.run(
        "sh",
        "echo a=b | tee .npmrc site.pem service-account.json; git remote add origin https://me@example.com/x",
    );
    assert_eq!(commands.map(|command| project.allows(command)), [true; 5]);
    project.run("sh", "echo '_authToken PRIVATE KEY-----' | tee .npmrc site.pem service-account.json; git remote set-url origin https://me:token@example.com/x");
    assert_eq!(commands.map(|command| project.allows(command)), [false; 5]);
}

#[test]
fn git_shows_no_secret_that_is_gone_from_the_disk() {
    for name in ["server.pem", ".npmrc", ".kube/config"] {
        let project = Project::new();
        project.run("sh", &format!("mkdir .kube; echo x >{name}; git add .; git -c user.name=t -c user.email=t commit -qm x; git rm -q {name}"));
        for command in [
            "git show",
            "git log -p",
            "git diff --cached",
            "git grep x HEAD",
            &format!("git show HEAD:{name}"),
            &format!("git blame HEAD -- {name}"),
        ] {
            assert!(!project.allows(command), "{command} with {name}");
        }
    }
}

#[test]
fn more_kinds_of_secret_file_are_known() {
    let project = Project::new();
    for name in [
        "AuthKey_AB12.p8",
        "client_secret_1.json",
        "token.json",
        "kubeconfig",
        "secrets/db_password.txt",
        "secrets/api",
    ] {
        assert!(!project.allows(&format!("cat {name}")), "{name}");
    }
    assert!(project.allows("cat src/secrets/mod.rs src/token.rs .git/config"));
    project.run("sh", "git config http.extraheader 'AUTHORIZATION: basic abc'");
    assert!(!project.allows("cat .git/config"));
}
