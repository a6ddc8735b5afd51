//! `pull` of whole trees, against `terraform get` in each folder.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::support::Dir;
use crate::support::registry::Registry;
use crate::{compare, median};

const COMPONENTS: usize = 40;
const MODULES: usize = 30;
/// These call nothing, and each of the others calls one of them.
const LEAVES: usize = 10;
const CALLS: usize = 4;

pub fn trees() {
    let Some(terraform) = std::env::var_os("VEND_BENCH_TERRAFORM") else {
        println!("  not run: VEND_BENCH_TERRAFORM names no program");
        return;
    };
    let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
    let registry = Registry::start(&project, Duration::from_millis(50));
    let call = |module: usize| registry.call(&format!("m{module}"), "1.0.0");
    for module in 0..MODULES {
        let calls = if module < LEAVES {
            String::new()
        } else {
            call(module % LEAVES)
        };
        registry.publish(
            &format!("m{module}"),
            "1.0.0",
            &[("main.tf", &format!("# {module}\n{calls}"))],
        );
    }
    let mut manifest = "spec:\n  sources:\n".to_owned();
    for component in 0..COMPONENTS {
        let calls: String = (0..CALLS)
            .map(|index| call((component + 7 * index) % MODULES))
            .collect();
        registry.publish(&format!("c{component}"), "1.0.0", &[("main.tf", &calls)]);
        manifest += &format!(
            "    - {{{}}}\n",
            registry.source(&format!("c{component}"), "1.0.0")
        );
    }
    project.write("vendor.yaml", manifest).vend("pull -q").ok();
    let get = || {
        for component in 0..COMPONENTS {
            project
                .beside(&format!("project/components/terraform/c{component}/1.0.0"))
                .run(&terraform, "get")
                .ok();
        }
    };
    let baseline = median(1, || {}, get);

    let clear = || {
        project
            .remove("components")
            .remove("vend.lock")
            .remove("../cache");

        registry.server.take_log();
    };
    project.write("vend.yaml", "nested_modules: vendor\n");
    let time = median(3, clear, || _ = project.vend("pull -q").ok());
    let mut packs: BTreeMap<String, usize> = BTreeMap::new();
    for (request, _) in registry.server.take_log() {
        if request.path.starts_with("/m")
            && crate::support::text(&request.body).contains("command=fetch")
        {
            *packs.entry(request.path).or_default() += 1;
        }
    }
    assert!(
        packs.len() == MODULES && packs.values().all(|fetches| *fetches == 1),
        "{packs:?}"
    );
    compare(
        "cold, with the components themselves",
        time,
        "terraform get",
        baseline,
    );
}

/// A cold `pull` under the default against one under `nested_modules: remote`. Every component calls one
/// shared folder and some exact versions, and every fourth also calls a range.
pub fn default_against_remote() {
    let project = Dir::project();
    let registry = Registry::start(&project, Duration::from_millis(50));
    let filler = "variable \"v\" {\n  description = \"An input of the module\"\n}\n".repeat(100);
    for name in ["label", "subnets"] {
        registry.publish(name, "1.0.0", &[("main.tf", &filler)]);
    }
    registry.publish(
        "map",
        "1.0.0",
        &[
            ("main.tf", &filler),
            ("roles/main.tf", &registry.call("label", "1.0.0")),
        ],
    );
    let mut manifest = format!(
        "spec:\n  sources:\n    - {{{}}}\n",
        registry
            .source("map", "1.0.0")
            .replace("map/{{.Version}}", "map")
    );
    for component in 0..COMPONENTS {
        let subnets = registry.call(
            "subnets",
            if component % 4 == 0 {
                "~> 1.0"
            } else {
                "1.0.0"
            },
        );
        let providers = "module \"roles\" {\n  source = \"../map/roles\"\n}\n";
        let files = [
            ("main.tf", &subnets[..]),
            ("context.tf", &(registry.call("label", "1.0.0") + &filler)),
            ("variables.tf", &filler),
            ("providers.tf", providers),
        ];
        registry.publish(&format!("c{component}"), "1.0.0", &files);
        manifest += &format!(
            "    - {{{}}}\n",
            registry.source(&format!("c{component}"), "1.0.0")
        );
    }
    project
        .write("vendor.yaml", manifest)
        .write(".gitignore", ".terraform/\n*.tfstate\n")
        .write(".gitattributes", "* text=auto\n")
        .vend("pull -q")
        .ok();
    let clear = || {
        project
            .remove("components")
            .remove("vend.lock")
            .remove("../cache");
    };
    let default = median(7, clear, || _ = project.vend("pull -q").ok());
    project.write("vend.yaml", "nested_modules: remote\n");
    let remote = median(7, clear, || _ = project.vend("pull -q").ok());
    compare(
        "cold, by default",
        default,
        "`nested_modules: remote`",
        remote,
    );
}
