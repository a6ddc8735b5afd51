//! The commands for those who write modules.

use serde_json::json;

use super::transcript::{plan_to, play, with_scripted_terraform};
use crate::support::Dir;

#[test]
fn release() {
    play(
        "release",
        || with_scripted_terraform(&Dir::project()),
        |story| {
            story
                .project
                .write("vpc/a.tftest.hcl", "run \"a\" {\n  command = plan\n}\n");
            story
                .project
                .write("vpc/main.tf", "variable \"size\" {}\n")
                .release("vpc/v1.0.0");
            story
                .project
                .write("vpc/main.tf", "variable \"zones\" {}\n")
                .commit("Take zones");
            story.vend("release check nowhere@1.1.0");
            story.vend("release check vpc@1.2.0");
            story
                .project
                .write(
                    "vpc/CHANGELOG.md",
                    "## 2.0.0\n\nZones.\n\n### Migration\n\nSet them.\n",
                )
                .commit("Say so");
            let call = "module \"vpc\" {\n  source = \"acme/vpc/aws\"\n  version = \"1.0.0\"\n}\n";
            story.project.repository("live").write("main.tf", call);
            plan_to(&story.project, &[&["delete"]]);
            story.vend("release check vpc@2.0.0 --consumer ../live");
            story.vend("release check vpc@2.0.0 --consumer ../live --source acme/vpc/aws");
            story.show("../tools/seen");
            story.vend("release tag vpc@2.0.0 --dry-run");
            story.vend("release tag vpc@1.0.0");
        },
    );
}

#[test]
fn moved() {
    play("moved", Dir::project, |story| {
        let change = |kind: &str, name: &str, action: &str| {
            json!({
                "address": format!("{kind}.{name}"),
                "mode": "managed",
                "type": kind,
                "name": name,
                "change": {"actions": [action], "before": {"size": 1}, "after": {"size": 1}},
            })
        };
        let mut changes = vec![
            change("a", "old", "delete"),
            change("a", "new", "create"),
            change("b", "old", "delete"),
        ];
        story.project.write(
            "plan.json",
            json!({"planned_values": {}, "resource_changes": changes}).to_string(),
        );
        story.vend("moved plan.json");
        story.vend("moved plan.json --output moved.tf");
        story.vend("moved plan.json --output moved.tf");
        story.vend("moved moved.tf");
        changes.push(change("a", "other", "create"));
        story.project.write(
            "plan.json",
            json!({"planned_values": {}, "resource_changes": changes}).to_string(),
        );
        story.vend("moved plan.json");
    });
}
