//! What `vend` writes for other programs, judged by those programs.

use crate::programs::{is_root, tool};
use crate::support::Dir;

fn pin(project: &Dir, stage: &str, version: &str) {
    project.write(&format!("components/terraform/vpc/{version}/main.tf"), "");
    project.write(
        &format!("stacks/{stage}.yaml"),
        format!("components: {{terraform: {{vpc: {{metadata: {{component: vpc/{version}}}}}}}}}\n"),
    );
}

/// A branch `topic` on which prod skips dev.
fn with_a_finding() -> Dir {
    let project = Dir::project();
    for stage in ["dev", "prod"] {
        pin(&project, stage, "1");
    }
    project.commit("Start").git("switch -qc topic");
    pin(&project, "prod", "2");
    project.commit("Skip");
    project
}

#[test]
fn sarif_matches_its_schema() {
    let project = with_a_finding();
    project.write(
        "vend.yaml",
        "check: {exceptions: [{rule: stage-ahead, reason: known}]}",
    );
    project.write(
        "out.json",
        project
            .vend("check --base main --format sarif")
            .exits(1)
            .says("skipped-stage")
            .stdout,
    );
    project
        .run(
            tool("check-jsonschema"),
            &format!(
                "--regex-variant python --schemafile {} out.json",
                std::env::var("VEND_TEST_SARIF_SCHEMA").unwrap()
            ),
        )
        .ok();
}

#[test]
fn the_report_fits_a_phone_follows_the_theme_and_prints() {
    let project = with_a_finding();
    project.vend("report").ok();
    // The page forbids scripts, so a copy without that rule measures itself.
    let measure = "<script>document.title = [document.body.scrollWidth <= 360, \
                   getComputedStyle(document.body).backgroundColor, \
                   performance.getEntriesByType('resource').length]</script>";
    project.write(
        "probe.html",
        project
            .read("vend-report.html")
            .replace("Content-Security-Policy", "x")
            .replace("</style>", "body { width: 328px }</style>")
            + measure,
    );
    let browser = |arguments: &str| {
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync";
        project
            .run(
                "chromium",
                &format!(
                    "{quiet} --user-data-dir=../browser {} {arguments}",
                    if is_root() { "--no-sandbox" } else { "" }
                ),
            )
            .ok()
    };
    browser("--dump-dom probe.html")
        .says("<title>true,rgb(255, 255, 255),0</title>")
        .says("stage-ahead");
    browser("--blink-settings=preferredColorScheme=0 --dump-dom probe.html")
        .says("<title>true,rgb(15, 20, 25),0</title>");
    browser("--print-to-pdf=report.pdf vend-report.html");
    assert!(project.tree("")["report.pdf"].starts_with(b"%PDF"));
}
