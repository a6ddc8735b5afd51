//! Holds vend's requests, and the replies of GitHub's stand-in, to GitHub's own description of its API.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Dir;
use crate::support::stand_in::{Exchange, StandIn};
use crate::support::trains::Team;

/// An OpenAPI 3.0 document.
struct Description(Value);

/// The stand-in gives only the fields that vend reads.
#[derive(Clone, Copy, PartialEq)]
enum Fields {
    AllRequired,
    Some,
}

impl Description {
    fn resolved<'a>(&'a self, item: &'a Value) -> &'a Value {
        item["$ref"]
            .as_str()
            .map_or(item, |place| self.0.pointer(&place[1..]).unwrap())
    }

    /// A field that the schema does not name is a mismatch too.
    fn fits(&self, schema: &Value, value: &Value, fields: Fields) -> bool {
        let schema = self.resolved(schema);
        let kind = schema["type"].as_str().unwrap();
        let is_listed = schema["enum"]
            .as_array()
            .is_none_or(|all| all.contains(value));
        match value {
            Value::Null => schema["nullable"] == true,
            Value::Bool(_) => kind == "boolean",
            Value::Number(_) => kind == "integer",
            Value::String(_) => kind == "string" && is_listed,
            Value::Array(items) => {
                kind == "array"
                    && items
                        .iter()
                        .all(|item| self.fits(&schema["items"], item, fields))
            }
            Value::Object(object) => {
                let mut required = schema["required"].as_array().into_iter().flatten();
                (fields == Fields::Some
                    || required.all(|key| object.contains_key(key.as_str().unwrap())))
                    && object.iter().all(|(key, field)| {
                        schema["properties"]
                            .get(key)
                            .is_some_and(|own| self.fits(own, field, fields))
                    })
            }
        }
    }

    fn operation(&self, exchange: &Exchange) -> &Value {
        let path = format!("/repos/acme/live/{}", exchange.path);
        let matches = |pattern: &str| {
            pattern.split('/').count() == path.split('/').count()
                && pattern
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(own, part)| own == part || own.starts_with('{'))
        };
        let mut paths = self.0["paths"].as_object().unwrap().iter();
        let (_, operations) = paths.find(|(pattern, _)| matches(pattern)).expect(&path);
        &operations[exchange.method.to_lowercase()]
    }

    /// Gives the name of the operation.
    fn validate(&self, exchange: &Exchange) -> &str {
        let operation = self.operation(exchange);
        let Exchange {
            path, body, reply, ..
        } = exchange;
        for (name, text) in &exchange.query {
            let mut parameters = operation["parameters"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| self.resolved(one));
            let schema = &parameters.find(|one| one["name"] == *name).expect(name)["schema"];
            let value = if schema["type"] == "integer" {
                text.parse().unwrap()
            } else {
                Value::from(text.as_str())
            };
            assert!(
                self.fits(schema, &value, Fields::AllRequired),
                "{path}: {name}={text}"
            );
        }
        let schema_of = |part: &Value| part["content"]["application/json"]["schema"].clone();
        assert!(
            body.is_null()
                || self.fits(
                    &schema_of(&operation["requestBody"]),
                    body,
                    Fields::AllRequired
                ),
            "{path}: {body}"
        );
        let response = &operation["responses"][exchange.status.to_string()];
        assert!(
            self.fits(&schema_of(response), reply, Fields::Some),
            "{path}: {reply}"
        );
        operation["operationId"].as_str().unwrap()
    }
}

#[test]
fn every_request_and_reply_fits_the_published_description() {
    let file =
        std::env::var("VEND_TEST_GITHUB_API").expect("run these tests with scripts/service-tests");
    let description = Description(serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap());
    let forge = StandIn::start("github");
    let team = Team::start(&Dir::project(), &forge, &[("net", &["vpc"])]);
    team.release("vpc", "1.1.0");
    team.run().ok();
    team.merge(&team.open()[0]);
    team.run().exits(3);
    team.repository
        .status(&team.project.git("rev-parse HEAD"), "apply/other", false);
    team.apply(true);
    team.run().ok();
    forge.with_state("live", |forge_state| forge_state.hides_check_runs = true);
    team.run().exits(3);
    team.by_hand(&["rollback --all --stage dev --reason slow"]);
    team.run().ok().says("Closed");

    let exchanges = forge.with_state("live", |forge_state| forge_state.exchanges.clone());
    let operations: BTreeSet<&str> = exchanges
        .iter()
        .map(|exchange| description.validate(exchange))
        .collect();
    assert_eq!(
        Vec::from_iter(operations),
        [
            "actions/list-jobs-for-workflow-run",
            "actions/list-workflow-runs-for-repo",
            "checks/list-for-ref",
            "pulls/create",
            "pulls/list",
            "pulls/update",
            "repos/get-combined-status-for-ref",
            "repos/list-pull-requests-associated-with-commit",
        ]
    );
}
