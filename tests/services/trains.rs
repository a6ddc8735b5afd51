//! Release trains against a real Gitea.

use std::collections::BTreeSet;

use crate::programs::tool;
use crate::rollout::{on_gitea, provider_roots};
use crate::support::rollout::{Host, PullState, tip};
use crate::support::stand_in::StandIn;
use crate::support::trains::{STAGES, Team};
use crate::support::{Dir, Reply, Server};

#[test]
fn thirty_releases_of_twenty_components_reach_prod_in_two_pipelines() {
    on_gitea(story);
}

fn story(project: &Dir, host: &dyn Host) {
    let names: Vec<String> = (1..=20).map(|number| format!("c{number:02}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    // Both pipelines run c09 to c12.
    let team = Team::start(
        project,
        host,
        &[("net", &names[..12]), ("app", &names[8..])],
    );
    team.run().ok().says("No train is due");

    for name in &names {
        team.release(name, "1.1.0");
    }
    team.release_breaking("c20", "2.0.0");
    team.run().ok().says("vend rollout c20@2.0.0");
    assert_eq!(team.open().len(), 2);
    team.land("net/dev");
    team.run().says("up to date");
    let first = team.land("app/dev");
    assert!(
        first.body.contains("vend rollout c20@2.0.0"),
        "{}",
        first.body
    );

    team.run();
    team.merge(&team.pull_for("net/staging").unwrap());
    team.apply(false);
    team.run().exits(1).says("the apply of net/staging failed");
    assert!(team.pull_for("net/prod").is_none() && team.pull_for("app/staging").is_some());
    team.apply(true);

    // The second train leaves while the first is under way.
    for name in &names[2..13] {
        team.release(name, "1.2.0");
    }
    team.land("net/dev");
    team.by_hand(&[
        "rollback c03 --stage dev --reason leaks",
        "reject c03@1.2.0 --reason leaks",
    ]);
    team.apply(true);
    let second = team.land("net/staging");
    assert!(
        second.body.contains("it is rejected: leaks"),
        "{}",
        second.body
    );
    team.land_all();

    let mut in_prod = BTreeSet::new();
    let mut moves = 0;
    for pipeline in ["net", "app"] {
        let [dev, staging, prod] =
            STAGES.map(|stage| team.combinations(&format!("{pipeline}/{stage}")));
        assert_eq!(prod, staging);
        assert_eq!(prod.len(), 3);
        assert_eq!(prod.last(), dev.last());
        for pair in [dev, staging, prod.clone()]
            .iter()
            .flat_map(|stack| stack.windows(2))
        {
            moves += pair[1]
                .iter()
                .filter(|(name, version)| pair[0][*name] < **version)
                .count();
        }
        in_prod.extend(
            prod.into_iter()
                .flatten()
                .filter(|(_, version)| version != "1.0.0"),
        );
    }
    assert_eq!(in_prod.len(), 30);
    let pulls = team.repository.pulls();
    assert!(pulls.iter().all(|pull| pull.state == PullState::Merged));
    // One pull request for each component would be one for each move.
    assert_eq!((pulls.len(), moves), (12, 115));

    let before = team.combinations("app/prod");
    team.by_hand(&["rollback --all --stage prod --pipeline app --reason slow"]);
    assert_eq!(team.combinations("app/prod").last(), Some(&before[1]));
    team.project.vend("check --base HEAD^").ok();
    team.run().ok().says("prod rolled back from it");
    assert_eq!(team.repository.pulls().len(), 12);
}

#[test]
fn a_release_whose_plan_destroys_stays_off_and_the_rest_go() {
    let forge = StandIn::start("github");
    let project = Dir::project()
        .with("VEND_TERRAFORM", tool("terraform").display())
        .with("CHECKPOINT_DISABLE", 1)
        .with("TOKEN", forge.token());
    let resource = |body: &str| format!("resource \"terraform_data\" \"a\" {{\n  {body}\n}}\n");
    let calls = ["app", "db"]
        .map(|name| format!("module \"{name}\" {{\n  source = \"../modules/{name}-1.0.0\"\n}}\n"));
    project
        .write("modules/app-1.0.0/main.tf", resource(""))
        .write("modules/app-1.1.0/main.tf", resource("input = 1"))
        .write("modules/db-1.0.0/main.tf", resource(""))
        .write("modules/db-1.1.0/main.tf", resource("triggers_replace = 1"))
        .write("dev/main.tf", calls.concat())
        .write(".gitignore", ".terraform\n");
    for line in ["init", "apply -auto-approve"] {
        project
            .run(tool("terraform"), &format!("-chdir=dev {line}"))
            .ok();
    }
    let settings = format!(
        "stages: [{{name: dev, plan: true}}]\nrollout: {{token_env: TOKEN, {}}}",
        forge.settings()
    );
    let repository = forge.repository(project.write("vend.yaml", settings), "live");
    project
        .vend("rollout --all --open")
        .ok()
        .says("module.db.terraform_data.a");
    let pull = &repository.pulls()[0];
    assert_eq!(pull.title, "Promote app 1.1.0 to dev");
    assert!(
        pull.body.contains("1 to update") && pull.body.contains("db 1.1.0"),
        "{}",
        pull.body
    );
}

#[test]
fn a_provider_travels_in_a_train_of_its_own() {
    let forge = StandIn::start("github");
    let project = provider_roots(&Dir::project(), &forge);
    let versions =
        r#"{"versions": [{"version": "1.0.0"}, {"version": "1.1.0"}, {"version": "2.0.0"}]}"#;
    let registry = Server::start(move |_| Reply::new(200, versions));
    let services = format!(
        "host \"tf.test\" {{\n  services = {{ \"providers.v1\" = \"{}/\" }}\n}}\n",
        registry.url
    );
    project.beside("home").write(".terraformrc", services);
    project
        .write(
            "vend.yaml",
            project.read("vend.yaml") + "\nproviders: [tf.test/acme/one]\n",
        )
        .write("modules/app-1.0.0/main.tf", "")
        .write("modules/app-1.1.0/main.tf", "# Better\n")
        .write(
            "dev/rest/app.tf",
            "module \"app\" {\n  source = \"../../modules/app-1.0.0\"\n}\n",
        );
    let repository = forge.repository(&project, "live");
    for number in 1..=5 {
        project.vend("rollout --all --open").ok();
        repository.squash(number);
        repository.status(&tip(&project), "apply", true);
    }
    project
        .vend("rollout --all --open")
        .ok()
        .says("No train is due");
    let titles: Vec<String> = repository
        .pulls()
        .into_iter()
        .map(|pull| pull.title)
        .collect();
    assert_eq!(
        titles,
        [
            "Promote tf.test/acme/one 1.1.0 to dev (canary)",
            "Promote tf.test/acme/one 1.1.0 to dev",
            "Promote app 1.1.0 to dev",
            "Promote tf.test/acme/one 1.1.0 to staging",
            "Promote tf.test/acme/one 1.1.0 to prod"
        ]
    );
}
