use std::{
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use protocol::{FileState, Permissions, Place, Resource, Topic};
use tempfile::TempDir;

use super::*;
use crate::accounts::Accounts;

static CONNECTED: AtomicBool = AtomicBool::new(false);

struct Sandbox(TempDir, Journal);

impl Sandbox {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        let journal = Journal::at(top.path().join("state"));
        Self(top, journal)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn engine(&self) -> Engine<'_> {
        Engine::new(&self.1, &drop, &CONNECTED).unwrap()
    }

    fn file(&self, name: &str, text: &str) -> Item {
        let (found, accounts) = (self.0.path().metadata().unwrap(), Accounts::local().unwrap());
        let permissions = Permissions {
            owner: accounts.user_name(found.uid()),
            group: accounts.group_name(found.gid()),
            mode: 0o644,
        };
        let state = Some(FileState::Regular { content: text.into(), permissions });
        let path = self.path(name).display().to_string();
        Item {
            resource: Resource::File { path, state, secret: false },
            restarts: vec!["reader".into()],
            topic: None,
        }
    }

    fn block(&self, name: &str, body: &str) -> Item {
        let path = self.path(name).display().to_string();
        Item {
            resource: Resource::Block { path, place: Place::Last, body: body.into() },
            restarts: vec![],
            topic: None,
        }
    }

    fn apply(&self, run: &str, items: &[Item]) -> Vec<Change> {
        let call = Preview { items: items.into(), spared: vec![Topic::Mount("spared".into())] };
        let shown = self.engine().preview(&call).unwrap();
        let leaving = shown.leaving.into_iter().map(|leaving| leaving.id).collect();
        let call = Converge { run: run.into(), leaving, items: items.into() };
        let made = self.engine().converge(&call).unwrap();
        assert_eq!((&made.failure, &made.changes), (&None, &shown.changes));
        made.changes
    }

    fn undo(&self, run: &str) {
        let outcome = self.engine().revert(&Revert { run: "undo".into(), undone: run.into() }).unwrap();
        assert_eq!(outcome.failure, None);
    }
}

#[test]
fn undo_restores_bytes_mode_links_and_absence() {
    let node = Sandbox::new();
    fs::write(node.path("old"), b"\xff latin").unwrap();
    fs::set_permissions(node.path("old"), fs::Permissions::from_mode(0o2600)).unwrap();
    symlink("elsewhere", node.path("link")).unwrap();
    let items = [node.file("old", "a"), node.file("link", "b"), node.file("new/deep/file", "c")];
    assert_eq!(node.apply("1", &items).len(), 3);
    assert_eq!(node.apply("2", &items), []);
    node.undo("1");
    assert_eq!(fs::read(node.path("old")).unwrap(), b"\xff latin");
    assert_eq!(node.path("old").metadata().unwrap().mode() & 0o7777, 0o2600);
    assert_eq!(fs::read_link(node.path("link")).unwrap(), Path::new("elsewhere"));
    assert!(!node.path("new").exists());
}

#[test]
fn undoing_a_block_keeps_what_others_wrote_since() {
    let node = Sandbox::new();
    fs::write(node.path("conf"), "theirs\n").unwrap();
    node.apply("1", &[node.block("conf", "ours\n")]);
    fs::write(node.path("conf"), node.read("conf") + "later\n").unwrap();
    node.undo("1");
    assert_eq!(node.read("conf"), "theirs\nlater\n");
}

#[test]
fn what_is_no_longer_wanted_returns_to_how_it_first_was() {
    let node = Sandbox::new();
    fs::write(node.path("conf"), "theirs").unwrap();
    node.apply("1", &[node.file("conf", "one")]);
    node.apply("2", &[node.file("conf", "two")]);
    node.apply("3", &[]);
    assert_eq!(node.read("conf"), "theirs");
    node.undo("3");
    assert_eq!(node.read("conf"), "two");
    node.apply("4", &[]);
    assert_eq!(node.read("conf"), "theirs");
}

#[test]
fn a_restart_stays_pending_when_the_run_ends_before_it() {
    let node = Sandbox::new();
    node.apply("1", &[node.file("conf", "one")]);
    assert!(node.1.pending().unwrap().has("reader"));
}

#[test]
fn a_resumed_run_is_undone_to_before_its_first_try() {
    let node = Sandbox::new();
    fs::write(node.path("conf"), "theirs").unwrap();
    node.apply("1", &[node.file("conf", "one")]);
    node.apply("1", &[node.file("conf", "two")]);
    node.undo("1");
    assert_eq!(node.read("conf"), "theirs");
}

#[test]
fn a_spared_topic_stays_although_it_is_no_longer_wanted() {
    let node = Sandbox::new();
    let of = |topic: &str| Item { topic: Some(Topic::Mount(topic.into())), ..node.file(topic, "ours") };
    node.apply("1", &[of("spared"), of("other")]);
    node.apply("2", &[]);
    assert_eq!((node.read("spared").as_str(), node.path("other").exists()), ("ours", false));
}

#[test]
fn a_preview_leaves_nothing_on_the_node() {
    let node = Sandbox::new();
    let call = Preview { items: vec![node.file("conf", "one")], spared: vec![] };
    assert_eq!(node.engine().preview(&call).unwrap().changes.len(), 1);
    assert_eq!(fs::read_dir(node.path("")).unwrap().count(), 0);
}

#[test]
fn a_node_that_lost_its_claims_takes_back_only_what_shows_itself_as_ours() {
    let node = Sandbox::new();
    let items = [node.file("marked", protocol::MANAGED_NOTICE), node.file("plain", "text")];
    node.apply("1", &items);
    fs::remove_dir_all(node.path("state")).unwrap();
    node.engine().reclaim(&Reclaim { items: items.into() }).unwrap();
    node.apply("2", &[]);
    assert_eq!([node.path("marked").exists(), node.path("plain").exists()], [false, true]);
}
