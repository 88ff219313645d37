//! The settings of the user's package managers: where they are, what in them is secret, and which registries they name.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
};

use regex_lite::Regex;

use super::{
    Environment, Settings,
    ecosystems::{Ecosystem, SettingsFiles, TABLE, ecosystems},
};
use crate::model::{Bytes, HostPattern};

const LARGEST: u64 = 1 << 20;
const XDG: [(&str, &str); 3] =
    [("XDG_CONFIG_HOME", ".config"), ("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")];

static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"https?://[^\s"'<>,|]+"#));
/// A token may stand alone, in the user's place.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(://)(?:[^\s/"'<>:]*:)?(?<value>[^\s/"'<>]*)@"#));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a pattern")
}

pub fn without_logins(value: &Bytes) -> Bytes {
    let value: Bytes =
        if value.0.contains(&b'@') { LOGIN.replace_all(&value.text(), "$1").as_ref().into() } else { value.clone() };
    if value.text().contains("-D") {
        pattern(&TABLE.secrets["java"]).replace_all(&value.text(), "").as_ref().into()
    } else {
        value
    }
}

/// Each variable that puts a path of the home elsewhere, with that path.
pub fn home_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    ecosystems().flat_map(|it| &it.homes).map(|(name, usual)| (&name[..], &usual[..])).chain(XDG)
}

/// Where the user's tools keep what they usually have in the home folder.
pub struct Home {
    dir: PathBuf,
    /// The longest usual path first.
    moved: Vec<(&'static Path, PathBuf)>,
    search: Environment,
    caches: OnceLock<Vec<&'static str>>,
}

impl Home {
    pub fn new(settings: &Settings) -> Self {
        let place = |(name, usual)| Some((Path::new(usual), settings.environment.get(name)?.as_path().to_owned()));
        let mut moved: Vec<_> = home_variables().filter_map(place).filter(|(_, place)| place.is_absolute()).collect();
        moved.sort_by_key(|(usual, _)| usize::MAX - usual.as_os_str().len());
        Self {
            dir: settings.dirs.home.clone(),
            moved,
            search: settings.environment.only(&["PATH"]),
            caches: OnceLock::new(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn moved(&self) -> impl Iterator<Item = &'static Path> {
        self.moved.iter().map(|(usual, _)| *usual)
    }

    /// The usual paths of the caches that exist, or whose tool is installed.
    pub fn caches(&self) -> impl Iterator<Item = &'static str> {
        let of_tool = |tool: &'static Ecosystem| {
            let is_installed = LazyCell::new(move || self.search.find_program(&tool.program.as_str().into()).is_some());
            tool.caches.iter().filter(move |usual| self.place(usual).exists() || *is_installed).map(String::as_str)
        };
        self.caches.get_or_init(|| ecosystems().flat_map(of_tool).collect()).iter().copied()
    }

    /// An absolute path is its own place.
    pub fn place(&self, usual: impl AsRef<Path>) -> PathBuf {
        let usual = usual.as_ref();
        let moved =
            self.moved.iter().find_map(|(from, to)| Some(to.iter().chain(usual.strip_prefix(from).ok()?).collect()));
        moved.unwrap_or_else(|| self.dir.join(usual))
    }
}

/// One file of settings that the user has.
pub struct SettingsFile {
    /// From the home folder, or absolute.
    pub usual: &'static str,
    pub place: PathBuf,
    text: String,
    kind: &'static SettingsFiles,
}

impl SettingsFile {
    pub fn all_of(ecosystem: &'static Ecosystem, home: &Home) -> Vec<Self> {
        let read = |(kind, usual): (_, &'static String)| {
            let place = home.place(usual);
            // A password manager may put a pipe there.
            let meta = place.metadata().ok().filter(|meta| meta.is_file())?;
            let bytes = if meta.len() <= LARGEST { std::fs::read(&place).ok()? } else { Vec::new() };
            Some(Self {
                usual,
                place,
                text: String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into(),
                kind,
            })
        };
        ecosystem
            .settings
            .iter()
            .flat_map(|kind| kind.files.iter().map(move |it| (kind, it)))
            .filter_map(read)
            .collect()
    }

    pub fn is_read_from_above(&self) -> bool {
        self.kind.from_above
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn secret_patterns(&self) -> impl Iterator<Item = Regex> {
        self.kind.secrets.iter().map(|name| pattern(&TABLE.secrets[name]))
    }

    /// As jobs see it.
    pub fn without_secrets(&self) -> String {
        // Text with a NUL is in an encoding that the patterns cannot read.
        let text = if self.text.contains('\0') { "".into() } else { LOGIN.replace_all(&self.text, "$1") };
        let shown = |shows: &String| pattern(shows).find_iter(&text).map(|it| format!("{}\n", it.as_str())).collect();
        self.secret_patterns()
            .fold(self.kind.shows.as_ref().map_or_else(|| text.to_string(), shown), |text: String, secret| {
                secret.replace_all(&text, "$keep").into()
            })
    }

    fn secrets(&self) -> Vec<String> {
        let patterns = self.secret_patterns().chain([LOGIN.clone()]);
        patterns.flat_map(|secret| values(&secret, &self.text)).collect()
    }
}

fn values(secret: &Regex, text: &str) -> Vec<String> {
    secret.captures_iter(text).filter_map(|found| Some(found.name("value")?.as_str().trim().to_owned())).collect()
}

/// What lets one package manager into private registries.
pub struct Credentials {
    pub variables: Environment,
    /// Each secret in those and in its settings.
    pub values: Vec<String>,
}

impl Credentials {
    pub fn of(ecosystem: &'static Ecosystem, settings: &Settings) -> Self {
        let (environment, files) = (&settings.environment, SettingsFile::all_of(ecosystem, &Home::new(settings)));
        let (mut values, mut names): (Vec<_>, Vec<_>) = files
            .iter()
            .flat_map(SettingsFile::secrets)
            .filter(|it| !it.is_empty())
            .partition(|it| !it.starts_with('$'));
        // A setting may stand for a variable, as `${NAME}` or `${env.NAME}`.
        let name = |text: &String| text.trim_matches(['$', '{', '}', '?']).trim_start_matches("env.").to_owned();
        names = names.iter().map(name).chain(ecosystem.tokens.iter().cloned()).collect();
        let mut variables = environment.only(&names);
        values.extend(variables.0.values().map(|value| value.text().into_owned()));
        for (name, value) in environment.only(&ecosystem.variables).0 {
            let found = self::values(&LOGIN, &value.text());
            variables.0.extend((!found.is_empty()).then_some((name, value)));
            values.extend(found);
        }
        Self { variables, values }
    }
}

/// The hosts that its settings and variables name.
pub fn named_registries(ecosystem: &'static Ecosystem, settings: &Settings) -> BTreeSet<HostPattern> {
    let variables = settings.environment.only(&ecosystem.variables).0.into_values();
    let mut texts: Vec<_> = variables.map(|value| without_logins(&value).text().into_owned()).collect();
    for file in SettingsFile::all_of(ecosystem, &Home::new(settings)) {
        let (text, lines) = (file.without_secrets(), file.kind.registries.as_deref().map(pattern));
        texts.extend(lines.iter().flat_map(|lines| lines.find_iter(&text)).map(|found| found.as_str().to_owned()));
    }
    texts.iter().flat_map(|text| URL.find_iter(text)).filter_map(|url| HostPattern::of_url(url.as_str())).collect()
}
