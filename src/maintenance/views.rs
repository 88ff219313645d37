//! Which views this machine allows, and the remedy that its platform prescribes.

use anyhow::Result;

use super::finding::{Finding, fault, sound, warning};
use crate::{
    config::Settings,
    exec::{Jail, Needs, Platform},
    router::block_on,
    store::Store,
};

const FOR_OVERLAYS: (u32, u32) = (5, 12);
const LOCAL_STORE: &str = "set `SWARM_HOME` to a folder on a local disk; in a container, on a volume";
const CONTAINER: &str = "\
start the container with all of these, and `SWARM_HOME` on a volume. They loosen its own confinement.
Docker:      --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
Podman:      --security-opt seccomp=unconfined --security-opt unmask=ALL --security-opt label=disable
Kubernetes:  hostUsers: false, and in securityContext: procMount: Unmasked, seccompProfile and appArmorProfile of type Unconfined";

pub fn check_views(settings: &Settings, store: &Store) -> Result<Vec<Finding>> {
    let (refusals, blindness) = block_on(async {
        let mut jail = Jail::open(settings, store, &[], &Needs::default()).await?;
        Ok((jail.refusals().to_vec(), jail.keeper().blindness().map(str::to_owned)))
    })?;
    let is_forced = settings.environment.get("SWARM_VIEWS").is_some_and(|kind| kind.0 == b"copy");
    Ok(findings(&Platform::read(store.dir()), &refusals, blindness, is_forced))
}

fn findings(platform: &Platform, refusals: &[String], blindness: Option<String>, is_forced: bool) -> Vec<Finding> {
    let fix = if is_forced { "unset `SWARM_VIEWS`".into() } else { remedy(platform) };
    let mut findings = vec![match refusals {
        [] => sound("views", "overlay views, in namespaces of their own"),
        [why] => {
            let limits = "They are slower to start, and hold a job less tightly; see `swarm docs confinement`";
            warning("views", format!("copy views under Landlock. Overlay views: {why}. {limits}"), &fix)
        }
        all => {
            let message = format!("jobs cannot be confined: {}", all.join("; "));
            fault("views", message, &format!("pass `--allow unconfined`, or {fix}"))
        }
    }];
    let lacking = match (refusals.len(), platform.landlock) {
        (1.., 0) => Some(("5.13, with Landlock turned on", "copy views")),
        (1, 1) => Some(("5.19", "moving a file to another folder in a copy view")),
        (1, 2..6) => Some(("6.12", "keeping a job in a copy view from signalling your processes")),
        _ => None,
    };
    let (major, minor) = platform.kernel;
    let too_old = |(version, feature)| {
        warning("kernel", format!("{feature} takes Linux {version}, and this is {major}.{minor}"), "use a newer kernel")
    };
    findings.extend(
        lacking.into_iter().chain((platform.kernel < FOR_OVERLAYS).then_some(("5.12", "an overlay view"))).map(too_old),
    );
    let lost = match refusals {
        [] => "a job cannot rename a folder, and refused ports go unnamed",
        _ => "nothing holds a job to the network rules, or off the modes of your files",
    };
    findings.extend(blindness.map(|why| warning("seccomp", format!("{why}, so {lost}"), "run swarm outside any sandbox that has a seccomp listener of its own, with `kernel.yama.ptrace_scope` at most 1")));
    let on_nfs = "it is on NFS, where the journal's locks are not safe and overlays cannot write";
    findings.extend((platform.unfit_store == Some("NFS")).then(|| warning("store", on_nfs, LOCAL_STORE)));
    findings
}

fn remedy(platform: &Platform) -> String {
    match platform {
        Platform { kernel, .. } if *kernel < FOR_OVERLAYS => "use a newer kernel".into(),
        Platform { is_container: true, .. } => CONTAINER.into(),
        Platform { switched_off: Some(setting), .. } => {
            format!("have an administrator raise `{setting}` from 0, with `sysctl`")
        }
        Platform { wants_profile: true, program, .. } => {
            // In a profile, these make a pattern.
            let escape = |c: char| if "\\\"*?[]{}^@".contains(c) { format!("\\{c}") } else { c.into() };
            let path: String = program.to_string_lossy().chars().map(escape).collect();
            format!(
                "let swarm alone use namespaces. Save this as /etc/apparmor.d/swarm, and run \
                 `sudo apparmor_parser -r /etc/apparmor.d/swarm`:\n\
                 abi <abi/4.0>,\ninclude <tunables/global>\nprofile swarm \"{path}\" flags=(unconfined) {{\n  userns,\n}}"
            )
        }
        Platform { unfit_store: Some(kind), .. } => format!("the store is on {kind}; {LOCAL_STORE}"),
        _ => "let this user make user namespaces, and mount overlays in them".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(platform: Platform) -> String {
        let all = findings(&platform, &["refused".into()], None, false);
        all.iter().map(|it| format!("{}: {} {}\n", it.area, it.message, it.fix.clone().unwrap_or_default())).collect()
    }

    #[test]
    fn each_platform_gets_its_own_remedy() {
        let recent =
            || Platform { kernel: (6, 14), landlock: 6, program: "/opt/my [bin]/swarm".into(), ..Platform::default() };
        let ubuntu = said(Platform { wants_profile: true, ..recent() });
        assert!(
            ubuntu.contains("profile swarm \"/opt/my \\[bin\\]/swarm\" flags=(unconfined) {\n  userns,\n}"),
            "{ubuntu}"
        );
        assert!(!ubuntu.contains("sysctl") && !ubuntu.contains("kernel:"), "{ubuntu}");
        // The host's setting shows in a container, where a profile would not help.
        let docker = said(Platform { wants_profile: true, is_container: true, ..recent() });
        assert!(docker.contains("systempaths=unconfined") && !docker.contains("apparmor_parser"), "{docker}");
        assert!(said(Platform { unfit_store: Some("NFS"), ..recent() }).contains("store: it is on NFS"));
        let old = said(Platform { kernel: (5, 15), landlock: 1, ..recent() });
        assert!(old.contains("takes Linux 5.19, and this is 5.15"), "{old}");
    }
}
