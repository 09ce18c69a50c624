//! What the directory's answer, or its silence, does to a plan.

use protocol::{
    UserEntry,
    ldap::{Answer, Fault, Group, Listing, Present, Schema},
};

use crate::scene::{Scene, assert_has};

const FILE: &str = r#"
[users.alice]
groups = ["vision", "lab"]
[users.carol]
groups = ["lab"]
[shares.home]
path = "/srv/home"
server = "n1"
homes = true
[directory]
ldap = "ldap://ldap.example.org"
base = "dc=example"
[slurm]
accounting = true
[slurm.accounts.vision]
group = "vision"
"#;

fn listing() -> Listing {
    let person = |(name, uid): (&str, u32)| UserEntry {
        name: name.into(),
        uid,
        gid: 5001,
        home: format!("/home/{name}"),
        local: false,
    };
    let group = Group {
        name: "vision".into(),
        gid: 5001,
        members: Default::default(),
        schemas: vec![Schema::Member],
    };
    Listing {
        people: [("carol", 10_001), ("early", 2000), ("twin", 1234)].map(person).into(),
        groups: vec![group],
    }
}

fn scene(listing: Result<Listing, Fault>, present: Present) -> Scene {
    let mut scene = Scene { directory: Some(Answer { listing, present }), ..Scene::new(FILE) };
    scene.user("n2", "ops", 1234, true);
    for node in ["head", "n1", "n2"] {
        scene.node(node).login = None;
    }
    scene
}

fn down() -> Result<Listing, Fault> {
    Err(Fault::Unreachable { url: "U".into(), why: "refused".into() })
}

#[test]
fn nothing_local_hides_what_the_directory_has() {
    let scene = scene(Ok(listing()), Present::Useless);
    let site = scene.site();
    assert_eq!(
        site.people.iter().map(|person| (&*person.name, person.uid)).collect::<Vec<_>>(),
        [("alice", 2001)]
    );
    assert_eq!((site.groups, site.refusals), (vec![("lab".to_owned(), 30_000)], vec![]));
    assert_has(
        &scene.warnings().join("\n"),
        &["n2: twin from the directory has uid 1234, like the local user ops"],
    );
    let settings =
        ["ldap_schema = rfc2307bis", "override_homedir = /srv/home/%u", "simple_deny_users = twin"];
    assert_has(&scene.resources(2), &settings);
    assert_has(
        &scene.resources(2),
        &["simple_allow_groups = vision", "member carol of lab", "Match User carol"],
    );
    let has = |id: &str| {
        [0, 1, 2].map(|node| scene.plan(node).items().iter().any(|item| item.resource.id().to_string() == id))
    };
    assert_eq!(
        [has("homes"), has("members of account vision")],
        [[false, true, false], [true, false, false]]
    );
}

#[test]
fn nobody_is_created_until_the_directory_has_been_asked() {
    let scene = scene(Err(Fault::NoClient), Present::Useless);
    let site = scene.site();
    assert!(site.people.is_empty() && site.groups.is_empty() && site.refusals.is_empty());
    assert!(site.directory.awaits_client && !scene.resources(0).contains("association alice"));
}

#[test]
fn a_directory_that_is_down_changes_nothing_and_a_deleted_user_stops_nothing() {
    let up = scene(Ok(listing()), Present::Same);
    let later = |listing| Scene { roster: Some(up.site().roster), ..scene(listing, Present::Same) };
    let silent = later(down());
    let without_memberships = |scene: &Scene| {
        let resources = scene.resources(0);
        resources.lines().filter(|line| !line.starts_with("member carol")).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(without_memberships(&silent), without_memberships(&up));
    assert!(silent.refusals().is_empty());

    let deleted = later(Ok(Listing { people: listing().people[1..].to_vec(), ..listing() }));
    assert!(deleted.refusals().is_empty() && deleted.site().people.len() == 1);
    assert_has(&deleted.warnings().join("\n"), &["carol is no longer in the directory"]);
}

#[test]
fn settings_that_are_worse_than_the_present_ones_are_refused() {
    let password = || Err(Fault::Password { url: "U".into(), dn: "D".into() });
    let is_refused = |listing, present| !scene(listing, present).refusals().is_empty();
    assert!(is_refused(down(), Present::Working) && is_refused(password(), Present::Useless));
    assert!(!is_refused(down(), Present::Useless) && !is_refused(password(), Present::Same));
    assert!(scene(password(), Present::Same).site().directory.failure.is_some());

    let mut scene = scene(Ok(listing()), Present::Working);
    scene.node("n1").login = Some("elsewhere".into());
    assert_has(&scene.refusals().concat(), &["n1: this run logs in as elsewhere"]);
}
