//! What git says about the project's repository: its layout, refs, settings and commits.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use git2::Oid;
use indexmap::IndexMap;

use super::objects::{CommitObject, Objects, ReadGuard, missing};
use crate::model::files::{IgnoreRule, ParseSlot};
use crate::model::memo::Memo;
use crate::model::text::{list, printable};
use crate::model::{Cause, Content, Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::sys::disk::Disk;
use crate::sys::git::Git;
use crate::sys::process::ExitStatus;
use crate::sys::{fs, interrupt};

/// The repository that holds a project.
///
/// Making a `Repo` runs nothing. The layout, the refs and the settings are each read by one git
/// process when they are first needed, so a command that needs no history does not pay for it.
pub struct Repo {
    pub(super) env: ProjectEnv,
    /// The project's root, seen from the top of the work tree.
    pub(super) prefix: RelPath,
    /// The parsed form of each file, by its path and blob id. Commits that share a file therefore
    /// parse it only once.
    pub(super) parsed: Memo<(RelPath, Oid), ParseSlot>,
    /// Reads the paths that lead out of the repository, which no commit has.
    pub(super) disk: Disk,
    layout: OnceLock<Result<GitLayout>>,
    settings: OnceLock<Result<IndexMap<String, String>>>,
    refs: Mutex<Option<Arc<Refs>>>,
}

/// Where git keeps the repository, and what is checked out.
struct GitLayout {
    git_dir: PathBuf,
    /// The commit that is checked out. None before the first commit.
    head: Option<String>,
    /// The object folders of the submodules that have been cloned.
    submodules: Vec<PathBuf>,
    objects: Objects,
}

/// The local and the remote-tracking branches, by their whole names.
#[derive(Default)]
struct Refs {
    tips: BTreeMap<String, String>,
    /// Where each symbolic ref leads, such as `refs/remotes/origin/HEAD`.
    targets: BTreeMap<String, String>,
    checked_out: Option<String>,
}

/// The branch that pull requests are merged into.
pub struct DefaultBranch {
    pub name: String,
    /// The remote whose copy of the branch this clone tracks, if it tracks any.
    pub remote: Option<String>,
    pub remote_tip: Option<Oid>,
    pub local_tip: Option<Oid>,
}

pub(super) fn object_id(text: &str) -> Result<Oid> {
    if text.len() == 64 {
        return Diagnostic::error("cannot read git's history: this repository uses SHA-256")
            .hint("vend reads only SHA-1 repositories, which is git's default")
            .caused_by(Cause::Unreachable)
            .fail();
    }
    match Oid::from_str(text) {
        Ok(id) if text.len() == 40 => Ok(id),
        _ => Diagnostic::error(format!(
            "git gave `{text}` where an object's id was expected"
        ))
        .hint("check that `git` on the PATH is the real git")
        .fail(),
    }
}

fn failed(arguments: &[&str]) -> Diagnostic {
    let command = arguments
        .iter()
        .find(|word| !word.starts_with('-'))
        .unwrap_or(&"");
    Diagnostic::error(format!("`git {command}` failed"))
        .hint("fix what git reports, and run this again")
}

/// Who git would credit for a commit made in the project, or else the login name.
pub fn author(env: &ProjectEnv) -> String {
    let configured = Git::new(&env.root, &env.variables)
        .config("user.useConfigOnly", "true")
        .local(&["var", "GIT_AUTHOR_IDENT"], b"");
    if let Ok(output) = configured
        && let Some((ident, _time)) = output.text().rsplit_once('>')
    {
        return format!("{ident}>");
    }
    env.variables
        .first_of(&["GIT_AUTHOR_NAME", "USER", "LOGNAME"])
        .unwrap_or("unknown")
        .to_owned()
}

impl Repo {
    /// The repository that holds a project. None if the project is not in a git repository.
    pub fn of(env: &ProjectEnv) -> Option<Self> {
        env.git_top.is_some().then(|| Self::at(env.clone()))
    }

    pub(super) fn at(env: ProjectEnv) -> Self {
        Self {
            prefix: env.prefix(),
            parsed: Memo::default(),
            disk: Disk::new(&env.root),
            layout: OnceLock::new(),
            settings: OnceLock::new(),
            refs: Mutex::default(),
            env,
        }
    }

    pub(super) fn git(&self) -> Git {
        Git::new(&self.env.root, &self.env.variables)
    }

    /// The top of the work tree.
    pub fn top(&self) -> PathBuf {
        self.env
            .git_top
            .clone()
            .unwrap_or_default()
            .under(&self.env.root)
    }

    /// The project's root, seen from the top of the work tree.
    pub fn prefix(&self) -> &RelPath {
        &self.prefix
    }

    /// Runs git in the project's root, and gives what it prints without the last newline.
    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.run_with_input(arguments, b"")
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        self.git()
            .local(arguments, input)?
            .or_fail(failed(arguments))
    }

    /// Runs a git command that answers yes or no, where "no" is exit code 1 with nothing on stderr.
    fn ask(&self, arguments: &[&str], input: &[u8]) -> Result<Answer> {
        Self::answer(self.git(), arguments, input)
    }

    fn answer(git: Git, arguments: &[&str], input: &[u8]) -> Result<Answer> {
        let output = git.local(arguments, input)?;
        let is_no = output.exit == ExitStatus::Code(1)
            && output
                .errors()
                .lines()
                .all(|line| line.starts_with("warning:") || line.contains(" trace: "));
        if is_no {
            return Ok(Answer::No(output.text()));
        }
        output.or_fail(failed(arguments)).map(Answer::Yes)
    }

    /// Runs a git command that lists matches, and returns its output. Exit code 1 means that
    /// nothing matched.
    pub(super) fn matches(git: Git, arguments: &[&str], input: &[u8]) -> Result<String> {
        // Git otherwise flushes its output after each path that it reads.
        let (Answer::Yes(text) | Answer::No(text)) =
            Self::answer(git.env("GIT_FLUSH", "0"), arguments, input)?;
        Ok(text)
    }

    fn layout(&self) -> Result<&GitLayout> {
        self.layout
            .get_or_init(|| self.read_layout())
            .as_ref()
            .map_err(Clone::clone)
    }

    fn read_layout(&self) -> Result<GitLayout> {
        let arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--git-dir",
            "--git-common-dir",
            "--verify",
            "--quiet",
            "HEAD",
        ];
        let (Answer::Yes(text) | Answer::No(text)) = self.ask(&arguments, b"")?;
        let lines: Vec<&str> = text
            .lines()
            .filter(|line| !line.starts_with("--"))
            .collect();
        let [git_dir, common_dir, head @ ..] = lines.as_slice() else {
            return failed(&arguments).fail();
        };
        // Git 2.30 prints these as relative paths.
        let git_dir = self.env.root.join(git_dir);
        let common_dir = self.env.root.join(common_dir);
        let submodules = self.submodule_stores(&[&common_dir, &git_dir])?;
        let shallow = match fs::read(&common_dir.join("shallow"))? {
            Some(list) => printable(&list.bytes)
                .lines()
                .map(object_id)
                .collect::<Result<_>>()?,
            None => HashSet::new(),
        };
        let stores = [vec![common_dir.join("objects")], submodules.clone()].concat();
        Ok(GitLayout {
            git_dir,
            head: head.first().map(|id| (*id).to_owned()),
            submodules,
            objects: Objects::new(stores, shallow),
        })
    }

    fn submodule_stores(&self, git_dirs: &[&Path]) -> Result<Vec<PathBuf>> {
        let mut stores = BTreeSet::new();
        for git_dir in git_dirs {
            find_object_stores(&git_dir.join("modules"), &mut stores);
        }
        // A submodule that was cloned before it was added keeps its own `.git` folder.
        let list = self.top().join(".gitmodules");
        if list.exists()
            && let Answer::Yes(paths) = self.ask(
                &[
                    "config",
                    "-z",
                    "--file",
                    &list.to_string_lossy(),
                    "--get-regexp",
                    r"\.path$",
                ],
                b"",
            )?
        {
            for (_, path) in paths.split('\0').filter_map(|entry| entry.split_once('\n')) {
                find_object_stores(&self.top().join(path).join(".git"), &mut stores);
            }
        }
        Ok(Vec::from_iter(stores))
    }

    pub(super) fn objects(&self) -> Result<&Objects> {
        Ok(&self.layout()?.objects)
    }

    pub fn submodules(&self) -> Result<&[PathBuf]> {
        Ok(&self.layout()?.submodules)
    }

    pub fn is_shallow(&self) -> Result<bool> {
        Ok(!self.objects()?.shallow.is_empty())
    }

    /// Whether the checkout may be sparse. This is false only if the checkout is known to be
    /// complete, and it usually needs no git process to tell.
    pub fn may_be_sparse(&self) -> Result<bool> {
        let usual = self.top().join(".git");
        let git_dir = if usual.is_dir() {
            &usual
        } else {
            &self.layout()?.git_dir
        };
        Ok(git_dir.join("info/sparse-checkout").exists())
    }

    pub fn guard_reads(&self) -> Result<ReadGuard<'_>> {
        Ok(self.objects()?.guard())
    }

    pub fn blob(&self, id: Oid) -> Result<Content> {
        self.objects()?.blob(id)
    }

    /// The commit that was checked out when the command began. None before the first commit.
    pub fn head(&self) -> Result<Option<Oid>> {
        match &self.layout()?.head {
            Some(head) => object_id(head).map(Some),
            // A damaged branch looks the same so far, and listing the refs reports it.
            None => self.refs().map(|_| None),
        }
    }

    /// The object that a revision such as `origin/main^{commit}` names.
    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        match self.ask(
            &[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                revision,
            ],
            b"",
        )? {
            Answer::Yes(id) => object_id(&id).map(Some),
            Answer::No(_) => Ok(None),
        }
    }

    pub fn find_commit(&self, revision: &str) -> Result<Option<Oid>> {
        self.resolve(&format!("{revision}^{{commit}}"))
    }

    /// Reads a commit, or returns `None` if the clone does not have it.
    pub fn commit_if_present(&self, id: Oid) -> Result<Option<CommitObject>> {
        self.objects()?.commit(id)
    }

    pub fn commit(&self, id: Oid) -> Result<CommitObject> {
        self.commit_if_present(id)?.ok_or_else(|| missing(id))
    }

    /// A commit's first parent. None where the history ends, or a shallow clone does.
    pub fn parent(&self, id: Oid) -> Result<Option<Oid>> {
        Ok(self.commit(id)?.parents.first().copied())
    }

    pub fn merge_base(&self, one: Oid, other: Oid) -> Result<Option<Oid>> {
        if one == other || self.commit(other)?.parents.contains(&one) {
            return Ok(Some(one));
        }
        match self.ask(&["merge-base", &one.to_string(), &other.to_string()], b"")? {
            Answer::Yes(id) => object_id(&id).map(Some),
            Answer::No(_) => Ok(None),
        }
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn contains(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(self.merge_base(commit, tip)? == Some(commit))
    }

    /// Like `contains`, in a clone whose history may end before it reaches `commit`.
    pub fn is_ancestor(&self, commit: Oid, tip: Oid) -> Result<bool> {
        let answer = self.ask(
            &[
                "merge-base",
                "--is-ancestor",
                &commit.to_string(),
                &tip.to_string(),
            ],
            b"",
        )?;
        Ok(matches!(answer, Answer::Yes(_)))
    }

    /// The commits on the line from `from` to `to` that changed one of `paths`, newest first.
    pub fn changes_between<'p>(
        &self,
        from: &str,
        to: &str,
        paths: impl IntoIterator<Item = &'p RelPath>,
    ) -> Result<Vec<String>> {
        let mut input = format!("{}..{}\n--\n", object_id(from)?, object_id(to)?);
        input.extend(paths.into_iter().map(|path| format!("{path}\n")));
        let listed = self.run_with_input(
            &[
                "--literal-pathspecs",
                "rev-list",
                "--first-parent",
                "--stdin",
            ],
            input.as_bytes(),
        )?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The files that differ from HEAD, and the new files that git does not ignore.
    pub fn uncommitted_paths(&self) -> Result<Vec<RelPath>> {
        let listed = self.run(&[
            "--no-optional-locks",
            "status",
            "--porcelain=v2",
            "-z",
            "--untracked-files=all",
            "--no-renames",
        ])?;
        let paths =
            listed
                .split_terminator('\0')
                .filter_map(|entry| match entry.split_once(' ')? {
                    ("?", path) => Some(path),
                    ("1", rest) => rest.splitn(8, ' ').last(),
                    ("u", rest) => rest.splitn(10, ' ').last(),
                    _ => None,
                });
        Ok(paths
            .map(|path| RelPath::new(path).seen_from(&self.prefix))
            .collect())
    }

    /// The commits that `tip` has and `other` lacks, parents first.
    pub fn between(&self, tip: Oid, other: Oid) -> Result<Vec<Oid>> {
        if tip == other || self.commit(other)?.parents.contains(&tip) {
            return Ok(Vec::new());
        }
        if self.commit(tip)?.parents == [other] {
            return Ok(vec![tip]);
        }
        let range = format!("{other}..{tip}");
        self.run(&["rev-list", "--topo-order", "--reverse", &range, "--"])?
            .lines()
            .map(object_id)
            .collect()
    }

    /// The commits up to HEAD that changed a file or folder, newest first.
    pub fn changes_to(&self, path: &RelPath) -> Result<Vec<String>> {
        let listed = self.run(&[
            "--literal-pathspecs",
            "rev-list",
            "--topo-order",
            "HEAD",
            "--",
            &path.to_string(),
        ])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The executable files that a commit has below a folder, each named from that folder.
    pub fn executables(&self, commit: &str, dir: &RelPath) -> Result<BTreeSet<RelPath>> {
        let listed = self.run(&[
            "--literal-pathspecs",
            "ls-tree",
            "-r",
            "-z",
            commit,
            "--",
            &dir.to_string(),
        ])?;
        let entries = listed
            .split_terminator('\0')
            .filter_map(|entry| entry.strip_prefix("100755 ")?.split_once('\t'));
        Ok(entries
            .map(|(_, path)| RelPath::new(path).seen_from(dir))
            .collect())
    }

    fn refs(&self) -> Result<Arc<Refs>> {
        let mut known = self.refs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(refs) = &*known {
            return Ok(refs.clone());
        }
        let arguments = [
            "for-each-ref",
            "--format=%(refname) %(objectname) %(symref) %(HEAD)",
            "refs/heads",
            "refs/remotes",
        ];
        let output = self.git().local(&arguments, b"")?;
        // Git leaves a damaged ref out with a mere warning, and that ref may hold the receipts.
        let errors = output.errors();
        if let Some(broken) = errors
            .lines()
            .find(|line| line.contains("ignoring broken ref") && !line.ends_with("/HEAD"))
        {
            return failed(&arguments).detail(broken).fail();
        }
        let mut refs = Refs::default();
        for line in output.or_fail(failed(&arguments))?.lines() {
            let mut fields = line.split(' ').map(str::to_owned);
            let name = fields.next().unwrap_or_default();
            refs.tips
                .extend(fields.next().map(|tip| (name.clone(), tip)));
            if let Some(target) = fields.next().filter(|target| !target.is_empty()) {
                refs.targets.insert(name.clone(), target);
            }
            if fields.next().is_some_and(|mark| mark == "*") {
                refs.checked_out = Some(name);
            }
        }
        Ok(known.insert(Arc::new(refs)).clone())
    }

    /// Clears the cached list of branches, so that the next question about a branch asks git again.
    pub(super) fn forget_refs(&self) {
        *self.refs.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// The newest commit of a local or remote-tracking branch. `name` starts with `refs/`.
    pub(super) fn tip(&self, name: &str) -> Result<Option<Oid>> {
        self.refs()?
            .tips
            .get(name)
            .map(|tip| object_id(tip))
            .transpose()
    }

    /// The branches whose whole names start with `prefix`.
    pub(super) fn tips(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        let refs = self.refs()?;
        refs.tips
            .iter()
            .filter(|(name, _)| name.starts_with(prefix))
            .map(|(name, tip)| Ok((name.clone(), object_id(tip)?)))
            .collect()
    }

    /// The name of the branch that is checked out. None if HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        Ok(self
            .refs()?
            .checked_out
            .as_ref()
            .map(|name| name.trim_start_matches("refs/heads/").to_owned()))
    }

    /// The default branch is the `chosen` one of `vend.yaml`, or else the branch that the remote's
    /// HEAD names, or else `main` or `master`. None if there is no such branch.
    pub fn default_branch(&self, chosen: Option<&str>) -> Result<Option<DefaultBranch>> {
        let remote = self.tracked_remote()?;
        let tracking = format!("refs/remotes/{}/", remote.as_deref().unwrap_or_default());
        let refs = self.refs()?;
        let of_remote = refs
            .targets
            .get(&format!("{tracking}HEAD"))
            .and_then(|target| target.strip_prefix(&tracking));
        let exists = |name: &&str| {
            [&tracking, "refs/heads/"]
                .iter()
                .any(|place| refs.tips.contains_key(&format!("{place}{name}")))
        };
        let Some(name) = chosen
            .or(of_remote)
            .or(["main", "master"].into_iter().find(exists))
        else {
            return Ok(None);
        };
        Ok(Some(DefaultBranch {
            name: name.to_owned(),
            remote,
            remote_tip: self.tip(&format!("{tracking}{name}"))?,
            local_tip: self.tip(&format!("refs/heads/{name}"))?,
        }))
    }

    /// The project's remote, if anything has been fetched. A clone that has fetched only from
    /// `origin` is spared the reading of git's settings.
    pub fn tracked_remote(&self) -> Result<Option<String>> {
        let refs = self.refs()?;
        let names = refs.tips.keys();
        let fetched: BTreeSet<&str> = names
            .filter_map(|name| name.strip_prefix("refs/remotes/")?.split('/').next())
            .collect();
        match Vec::from_iter(fetched)[..] {
            [] => Ok(None),
            ["origin"] => Ok(Some("origin".to_owned())),
            _ => self.remote_name(),
        }
    }

    /// The project's remote is `origin`, or else the only remote, or else the remote that git's
    /// settings prefer. None if the repository has no remote.
    pub(super) fn remote_name(&self) -> Result<Option<String>> {
        let settings = self.settings()?;
        let names: Vec<&str> = settings
            .keys()
            .filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url"))
            .collect();
        if let [] | [_] = names[..] {
            return Ok(names.first().map(|name| (*name).to_owned()));
        }
        let preferred = ["checkout.defaultremote", "clone.defaultremotename"]
            .into_iter()
            .filter_map(|key| settings.get(key));
        let followed = settings
            .iter()
            .filter(|(key, _)| key.starts_with("branch.") && key.ends_with(".remote"))
            .map(|(_, name)| name);
        let mut candidates =
            std::iter::once("origin").chain(preferred.chain(followed).map(String::as_str));
        match candidates.find(|name| names.contains(name)) {
            Some(name) => Ok(Some(name.to_owned())),
            None => Diagnostic::error(format!(
                "cannot tell which remote is the project's own: {}",
                list(names)
            ))
            .hint("choose it with `git config checkout.defaultRemote NAME`")
            .fail(),
        }
    }

    /// Git's settings as they hold in this repository. Sections and keys are in lower case.
    pub(super) fn settings(&self) -> Result<&IndexMap<String, String>> {
        let read = || {
            let text = self.run(&["config", "--list", "-z"])?;
            let entries = text
                .split_terminator('\0')
                .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
            Ok(entries
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect())
        };
        self.settings
            .get_or_init(read)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Makes a commit that no branch has yet.
    ///
    /// The commit has the name and the signature that `git commit` would give it in `identity`,
    /// which is the user's own repository even where this repository is a throwaway clone.
    pub fn commit_tree(
        &self,
        tree: &str,
        parent: Option<Oid>,
        message: &str,
        identity: &Self,
    ) -> Result<Oid> {
        let settings = identity.settings()?;
        let mut git = self
            .git()
            .config("user.name", "vend")
            .config("user.email", "vend@localhost");
        for (key, value) in settings {
            if ["user.", "author.", "committer.", "gpg."]
                .iter()
                .any(|section| key.starts_with(section))
            {
                git = git.config(key, value);
            }
        }
        let parent = parent.map(|parent| parent.to_string());
        let mut arguments = vec!["commit-tree", tree];
        arguments.extend(parent.iter().flat_map(|parent| ["-p", parent]));
        // `commit-tree` itself pays no heed to this setting.
        if settings
            .get("commit.gpgsign")
            .is_some_and(|value| git2::Config::parse_bool(value) != Ok(false))
        {
            arguments.push("--gpg-sign");
        }
        object_id(
            &git.local(&arguments, message.as_bytes())?
                .or_fail(failed(&arguments))?,
        )
    }

    /// Moves a ref. False if the ref is no longer at `from`, or another process holds its lock.
    pub(super) fn move_ref(&self, name: &str, from: Option<Oid>, to: Oid) -> Result<bool> {
        let _uninterrupted = interrupt::defer();
        let from = from.map(|id| id.to_string()).unwrap_or_default();
        let arguments = ["update-ref", "-m", "vend", name, &to.to_string(), &from];
        let output = self.git().local(&arguments, b"")?;
        self.forget_refs();
        if output.errors().contains("cannot lock ref") {
            return Ok(false);
        }
        output.or_fail(failed(&arguments)).map(|_| true)
    }

    /// The paths among `paths` that git ignores, each with the rule that ignores it. A tracked file
    /// never counts as ignored.
    pub fn ignored(&self, paths: &[RelPath]) -> Result<BTreeMap<RelPath, IgnoreRule>> {
        // Git refuses the whole question if one path leads through a link, into a submodule or out
        // of the repository.
        let mut real_dirs = BTreeMap::new();
        let mut asked: BTreeMap<RelPath, Vec<&RelPath>> = BTreeMap::new();
        for path in paths {
            if let Some(dir) = real_dirs
                .entry(path.parent())
                .or_insert_with_key(|dir| self.own_dir(dir))
            {
                asked.entry(dir.join(path.name())).or_default().push(path);
            }
        }
        let mut ignored = BTreeMap::new();
        if asked.is_empty() {
            return Ok(ignored);
        }
        let input: String = asked.keys().map(|path| format!("./{path}\0")).collect();
        // With the index, git compares every path with every tracked file, which takes seconds in a large repository.
        let text = Self::matches(
            self.git(),
            &["check-ignore", "--no-index", "--verbose", "-z", "--stdin"],
            input.as_bytes(),
        )?;
        let fields: Vec<&str> = text.split_terminator('\0').collect();
        let listed = if fields.is_empty() {
            String::new()
        } else {
            self.run(&["ls-files", "-z", "--", ":/"])?
        };
        let folders = |file| str::match_indices(file, '/').map(move |(end, _)| &file[..end]);
        let tracked: HashSet<&str> = listed
            .split_terminator('\0')
            .flat_map(|file| folders(file).chain([file]))
            .collect();
        for [file, line, pattern, path] in fields.as_chunks().0 {
            // Git also names the lines that take a path in again.
            if pattern.starts_with('!') || tracked.contains(RelPath::new(path).as_str()) {
                continue;
            }
            for path in asked.get(&RelPath::new(path)).into_iter().flatten() {
                ignored.insert(
                    (*path).clone(),
                    IgnoreRule {
                        pattern: (*pattern).to_owned(),
                        place: format!("{file}:{line}"),
                    },
                );
            }
        }
        Ok(ignored)
    }

    /// A folder's path without links. None if the folder is not part of this repository.
    fn own_dir(&self, dir: &RelPath) -> Option<RelPath> {
        let real = self.disk.real_path(dir);
        let from_top = self.prefix.join(real.as_str());
        let top = self.top();
        let is_other_repository =
            |place: RelPath| !place.is_root() && place.under(&top).join(".git").exists();
        let is_foreign =
            from_top.is_outside() || from_top.with_ancestors().any(is_other_repository);
        (!is_foreign).then_some(real)
    }

    /// The project's files whose state on disk is what HEAD has.
    ///
    /// A file that is on neither side counts only if a commit deleted it. A file that was never
    /// committed is not in HEAD either, but git could not bring it back.
    pub fn committed_paths(&self) -> Result<BTreeSet<RelPath>> {
        if self.layout()?.head.is_none() {
            return Ok(BTreeSet::new());
        }
        let paths = |arguments: &[&str]| -> Result<BTreeSet<RelPath>> {
            Ok(self
                .run(arguments)?
                .split_terminator('\0')
                .map(RelPath::new)
                .collect())
        };
        let names = ["-z", "--name-only", "--relative", "--no-renames"];
        let mut committed = paths(
            &[
                &[
                    "log",
                    "--format=",
                    "-m",
                    "--first-parent",
                    "--no-show-signature",
                    "--diff-filter=D",
                ],
                &names[..],
            ]
            .concat(),
        )?;
        committed.retain(|path| self.disk.kind(path).is_none());
        committed.extend(paths(&["ls-tree", "-r", "-z", "--name-only", "HEAD"])?);
        Ok(&committed - &paths(&[&["diff"], &names[..], &["HEAD", "--"]].concat())?)
    }
}

/// What a git command that answers a question printed.
enum Answer {
    Yes(String),
    No(String),
}

fn find_object_stores(dir: &Path, found: &mut BTreeSet<PathBuf>) {
    if dir.join("HEAD").is_file() {
        found.insert(dir.join("objects"));
        return find_object_stores(&dir.join("modules"), found);
    }
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_object_stores(&entry.path(), found);
        }
    }
}
