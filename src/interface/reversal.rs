//! Works out how to undo a newer version's `moved` blocks, so that going back destroys nothing.
//!
//! Terraform is strict here. It ignores a block that lacks the key of a counted call, and it rejects two blocks that
//! lead to one address. So where the old version has `z -> a` and the new one adds `a -> b`, the way back is `b -> z`.

use std::collections::BTreeSet;

use super::MovedAddress;
use super::Surface;
use super::change::{is_in, unkeyed};
use super::surface::Instances;

/// The moves that lead from a newer version's addresses back to an older version's.
#[derive(Default)]
pub struct Reversal {
    /// One for each `moved` block of the newer version, from its new address to its old one.
    links: BTreeSet<MovedAddress>,
    /// The `moved` blocks that stay in force on the older version.
    staying: BTreeSet<MovedAddress>,
    /// The moves that lie inside a module call whose instance keys are unknown. No `moved` block
    /// can express those.
    keyless: BTreeSet<MovedAddress>,
}

impl Reversal {
    /// Adds the reverse moves for one instance of a module call. `prefix` is that instance's
    /// address with a trailing dot, or empty for a root.
    pub fn add_module(
        &mut self,
        prefix: &str,
        has_all_keys: bool,
        older: &Surface,
        newer: &Surface,
    ) {
        let moves = |pairs: &mut dyn Iterator<Item = &(String, String)>| {
            Vec::from_iter(pairs.map(|(from, to)| MovedAddress {
                from: from.clone(),
                to: to.clone(),
            }))
        };
        let added = moves(&mut newer.moved.difference(&older.moved));
        let is_counted = |address: &str| {
            older.resources.iter().any(|(call, instances)| {
                *instances != Instances::One && address.starts_with(&format!("{call}."))
            })
        };
        for block in added.iter().filter(|block| concerns(block, &added, older)) {
            let link = block.reversed().prefixed(prefix);
            if !has_all_keys || is_counted(&block.from) {
                self.keyless.insert(link.clone());
            }
            self.links.insert(link);
        }
        self.staying.extend(
            moves(&mut older.moved.iter())
                .iter()
                .map(|block| block.prefixed(prefix)),
        );
        for (address, was) in &older.modules {
            if let Some((old, new)) = was.surface.as_ref().zip(
                newer
                    .modules
                    .get(address)
                    .and_then(|is| is.surface.as_ref()),
            ) {
                let is_single =
                    older.resources.get(address) == Some(&Instances::One) && !is_counted(address);
                self.add_module(
                    &format!("{prefix}{address}."),
                    has_all_keys && is_single,
                    old,
                    new,
                );
            }
        }
    }

    /// Adds the caller's own blocks: those that came with the newer version, and those that stay.
    pub fn add_callers<'m>(
        &mut self,
        undone: impl Iterator<Item = &'m MovedAddress>,
        staying: impl Iterator<Item = &'m MovedAddress>,
    ) {
        self.links.extend(undone.map(MovedAddress::reversed));
        self.staying.extend(staying.cloned());
    }

    /// Turns every move into a `terraform state mv` command, for the case that no file can hold
    /// `moved` blocks.
    pub fn leave_to_commands(&mut self) {
        self.keyless.clone_from(&self.links);
    }

    /// The `moved` blocks to write.
    pub fn blocks(&self) -> BTreeSet<MovedAddress> {
        let missing = self
            .links
            .difference(&self.keyless)
            .filter(|link| !self.staying.iter().any(|block| block.from == link.from));
        missing
            .map(|link| {
                // A block for one instance does not clash with a block for the whole resource. Following such a
                // block would make a cycle: `a[0] -> z` leads through `z -> a` back into `a`.
                let rivals = self
                    .staying
                    .iter()
                    .filter(|block| block.moves_one_instance() || !link.moves_one_instance());
                MovedAddress {
                    from: link.from.clone(),
                    to: follow(&link.to, &Vec::from_iter(rivals.cloned()), true),
                }
            })
            .collect()
    }

    /// The moves that take a `terraform state mv`. Each goes from the end of a chain straight to its start.
    pub fn commands(&self) -> BTreeSet<MovedAddress> {
        let ends = self
            .keyless
            .iter()
            .filter(|link| self.keyless.iter().all(|other| other.to != link.from));
        ends.map(|link| MovedAddress {
            from: link.from.clone(),
            to: follow(&link.to, &self.keyless, false),
        })
        .collect()
    }
}

/// Adapts a block that a rollback wrote for the version `left`, so that it works for the version `taken`. `prefix` is as
/// in [`Reversal::add_module`].
///
/// Say that prod went back from 3.0.0 with `b -> a`, and takes 2.0.1 before anyone has applied. The state still has `b`,
/// so 2.0.1 needs the block too. The result is empty if `taken` has `b` again, since Terraform would refuse the block.
pub fn carried(
    block: &MovedAddress,
    prefix: &str,
    (left, taken): (&Surface, &Surface),
) -> BTreeSet<MovedAddress> {
    let mut between = Reversal::default();
    between.add_module(prefix, true, left, taken);
    let mut reversal = Reversal::default();
    reversal.add_module(prefix, true, taken, taken);
    let inner = block.from.strip_prefix(prefix).unwrap_or(&block.from);
    let resource = unkeyed(inner);
    let has_it = |(address, instances): (&String, &Instances)| {
        let is_changed = left.resources.get(address) != Some(instances);
        if *address != resource {
            is_changed && is_in(&resource, address)
        } else if block.moves_one_instance() {
            is_changed && can_have(*instances, inner)
        } else {
            true
        }
    };
    let to = follow(
        &follow(&block.to, &between.staying, false),
        &reversal.staying,
        false,
    );
    if to != block.from
        && !taken.resources.iter().any(has_it)
        && between.links.iter().all(|link| link.from != block.from)
    {
        reversal.links.insert(MovedAddress {
            from: block.from.clone(),
            to,
        });
    }
    reversal.blocks()
}

/// Whether a resource can have the instance at `address`. For example, `a[0]` needs `count`.
fn can_have(instances: Instances, address: &str) -> bool {
    match instances {
        Instances::One => !address.ends_with(']'),
        Instances::CountOfOne | Instances::Switched => address.ends_with("[0]"),
        Instances::Counted => address.ends_with(']') && !address.ends_with("\"]"),
        Instances::ForEach => address.ends_with("\"]"),
    }
}

/// Whether a new block moves something that the older version has. A module may also add a block for the sake of
/// callers on a still older version.
fn concerns(block: &MovedAddress, added: &[MovedAddress], older: &Surface) -> bool {
    let origin = unkeyed(&follow(&block.from, added, true));
    let has_origin = older.resources.keys().any(|known| {
        is_in(known, &origin) || (is_in(&origin, known) && older.modules.contains_key(known))
    });
    let is_declared_already = !block.has_key() && older.resources.contains_key(&block.to);
    has_origin && !is_declared_already
}

/// The last address of a chain of blocks, or its first address if the chain is followed `backwards`.
pub fn follow<'m>(
    address: &str,
    blocks: impl IntoIterator<Item = &'m MovedAddress> + Copy,
    backwards: bool,
) -> String {
    let ends = |block: &'m MovedAddress| {
        if backwards {
            (&block.to, &block.from)
        } else {
            (&block.from, &block.to)
        }
    };
    let mut address = address;
    for _ in blocks {
        address = blocks
            .into_iter()
            .map(ends)
            .find(|(here, _)| *here == address)
            .map_or(address, |(_, there)| there);
    }
    address.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::files::MemoryFiles;
    use crate::model::{Content, RelPath};

    /// `a` declares a resource, `a#` one with `count`, and `a>b` is a `moved` block.
    fn module(words: &str) -> Surface {
        let block = |word: &str| match word.split_once('>') {
            Some((from, to)) => MovedAddress {
                from: from.to_owned(),
                to: to.to_owned(),
            }
            .prefixed("t.")
            .to_block(),
            None => match word.strip_suffix('#') {
                Some(name) => format!("resource \"t\" \"{name}\" {{ count = 1 }}\n"),
                None => format!("resource \"t\" \"{word}\" {{}}\n"),
            },
        };
        let file = (
            RelPath::new("main.tf"),
            Content::plain(words.split(' ').map(block).collect::<String>()),
        );
        Surface::read(&MemoryFiles::from_iter([file]), &RelPath::root()).unwrap()
    }

    #[test]
    #[rustfmt::skip]
    fn the_way_back_is_one_that_terraform_accepts() {
        for (older, newer, blocks, commands) in [
            ("a", "b a>b", "t.b to t.a", "t.b to t.a"),
            ("a", "c a>b b>c", "t.b to t.a, t.c to t.b", "t.c to t.a"),
            ("a z>a", "b z>a a>b", "t.b to t.z", "t.b to t.a"),
            ("a z>a", "a z>a a>a[0]", "t.a[0] to t.a", "t.a[0] to t.a"),
            ("a z[0]>a", "a z[0]>a a>a[0]", "t.a[0] to t.z[0]", "t.a[0] to t.a"),
            ("a", "a z>a", "", ""),
            ("a", "a b x>b", "", ""),
            ("a b>a", "b a>b", "", "t.b to t.a"),
        ] {
            let text = |moves: BTreeSet<MovedAddress>| Vec::from_iter(moves.iter().map(ToString::to_string)).join(", ");
            let mut reversal = Reversal::default();
            reversal.add_module("", true, &module(older), &module(newer));
            assert_eq!(text(reversal.blocks()), blocks, "{newer}");
            reversal.leave_to_commands();
            assert_eq!(text(reversal.commands()), commands, "{newer}");
        }
    }

    #[test]
    fn a_block_is_carried_to_each_version_that_lacks_its_resource() {
        for (left, from, to, taken, expected) in [
            ("a", "b", "a", "a x", "t.b to t.a"),
            ("a", "b", "a", "a z>a", "t.b to t.z"),
            ("a z>a", "b", "z", "a", "t.b to t.a"),
            ("a", "b", "a", "b a>b", ""),
            ("a", "b", "a", "c a>b b>c", ""),
            ("a", "b", "a", "a b", ""),
            ("a", "b[0]", "b", "b a>b", "t.b[0] to t.b"),
            ("a", "b[0]", "a", "b a>b", "t.b[0] to t.b"),
            ("a", "b[0]", "b", "b# a>b", ""),
            ("a#", "a[\"k\"]", "a[0]", "a# x", "t.a[\"k\"] to t.a[0]"),
        ] {
            let block = MovedAddress {
                from: format!("t.{from}"),
                to: format!("t.{to}"),
            };
            let blocks = carried(&block, "", (&module(left), &module(taken)));
            assert_eq!(
                blocks.iter().map(ToString::to_string).collect::<String>(),
                expected,
                "{taken}"
            );
        }
    }
}
