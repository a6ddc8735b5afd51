//! Seeded property tests of source addresses and version constraints.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::constraint::{Constrained, Range, Requirement, semantic};
use super::secret::without_secrets;
use super::source::Origin;
use super::{RelPath, Source};

fn triple() -> impl Strategy<Value = String> {
    (0..3, 0..3, 0..3).prop_map(|(major, minor, patch)| format!("{major}.{minor}.{patch}"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_git_address_comes_apart_into_what_it_was_made_of(
        scheme in select(&["https", "http"][..]),
        login in select(&["", "hush@", "me:hush@", "me:hu%2Fhush@", "me:a@hush@", "me:a/hush@"][..]),
        place in "[a-g]{1,5}\\.io(:[1-9][0-9]{0,3})?(/[a-g][a-g0-9_-]{0,4}){1,3}(\\.git)?",
        subdir in "(//[a-g]{1,4}(/[a-g]{1,4}){0,2}/?)?",
        reference in "[a-gv0-9]([./-]?[a-g0-9]){0,6}",
        before in select(&["", "depth=1&", "sshkey=hush&", "xref=hush&"][..]),
    ) {
        let text = format!("git::{scheme}://{login}{place}{subdir}?{before}ref={reference}");
        let source = Source::parse(&text).unwrap();
        let Origin::Git { remote, reference: found } = &source.origin else { panic!("{text}") };
        prop_assert_eq!((&remote.url, found), (&format!("{scheme}://{place}"), &Some(reference)));
        prop_assert_eq!((&source.subdir, remote.login.is_some()), (&RelPath::new(&subdir), !login.is_empty()));
        let shown = format!("{source} {source:?} {}", without_secrets(&text));
        prop_assert!(!shown.contains("hush"), "{}", shown);
        prop_assert_eq!(Source::parse(&source.to_string()).unwrap().to_string(), source.to_string());
    }

    /// With an operator on every term, Cargo's dialect means the same, so the semver crate can
    /// be the witness.
    #[test]
    fn ranges_agree_with_the_semver_crate(
        terms in prop::collection::vec("(=|>|>=|<|<=|~|\\^)[0-2](\\.[0-2]){0,2}", 1..4),
        version in triple(),
    ) {
        let text = terms.join(", ");
        let expected = semver::VersionReq::parse(&text).unwrap().matches(&version.parse().unwrap());
        prop_assert_eq!(Range::parse(&text).unwrap().admits(&semantic(&version).unwrap()), expected);
    }

    #[test]
    fn alternatives_admit_what_either_admits(a in "(!=|>|<=|~>)?[0-2](\\.[0-2x])?", b in triple(), version in triple()) {
        let admits = |text: &str| Range::parse(text).unwrap().admits(&semantic(&version).unwrap());
        prop_assert_eq!(admits(&format!("{a} || {b}")), admits(&a) || admits(&b));
        prop_assert_eq!(admits(&format!("{a} {b}")), admits(&a) && admits(&b));
    }

    #[test]
    fn terraforms_pessimistic_operator_is_a_pair_of_bounds((a, b, c) in (0..3, 0..3, 0..3), version in triple()) {
        let admits = |text: String| Requirement::parse(&text, Constrained::Provider).unwrap().admits(&semantic(&version).unwrap());
        prop_assert_eq!(admits(format!("~> {a}.{b}.{c}")), admits(format!(">= {a}.{b}.{c}, < {a}.{}.0", b + 1)));
        prop_assert_eq!(admits(format!("~> {a}.{b}")), admits(format!(">= {a}.{b}.0, < {}.0.0", a + 1)));
    }
}
