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
        project.write(".vend/keep", "").remove(".vend");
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
