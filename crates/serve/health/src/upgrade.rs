//! What keeps the cluster level from rising, and whom it has shut out.

use quorate_proto::quoratepb::{MemberOverview, OverviewResponse};

pub struct Upgrade<'a> {
    pub level: u32,
    /// Those that keep the level from rising, though some member knows a higher one.
    pub holdouts: Vec<Holdout<'a>>,
    /// Those that do not know the level that the cluster has risen to.
    pub refused: Vec<&'a str>,
}

pub struct Holdout<'a> {
    pub name: &'a str,
    pub is_silent: bool,
}

impl<'a> Upgrade<'a> {
    pub fn of(overview: &'a OverviewResponse) -> Self {
        let level = overview.level.max(1);
        let members = overview.members.iter().map(|it| (&it.name[..], highest_level(overview, it)));
        let spares = overview.spares.iter().map(|it| (&it.name[..], Some(it.highest_level)));
        let all = Vec::from_iter(members.chain(spares));
        let can_rise = all.iter().any(|(_, highest)| *highest > Some(level));
        let holdouts = all.iter().filter(|(_, highest)| can_rise && highest.is_none_or(|it| it == level));
        let refused = all.iter().filter(|(_, highest)| highest.is_some_and(|it| it < level));
        Self {
            level,
            holdouts: holdouts
                .map(|&(name, highest)| Holdout { name, is_silent: highest.is_none() })
                .collect(),
            refused: refused.map(|(name, _)| *name).collect(),
        }
    }

    /// Such as `upgrade m1 and m2; start or remove m3`. `None` where nobody holds the level back.
    pub fn remedy(&self) -> Option<String> {
        let step = |verb: &str, is_silent: bool| {
            let names = self.holdouts.iter().filter(|it| it.is_silent == is_silent).map(|it| it.name);
            let names = Vec::from_iter(names);
            (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")))
        };
        let steps = Vec::from_iter(step("upgrade", false).into_iter().chain(step("start or remove", true)));
        (!steps.is_empty()).then(|| steps.join("; "))
    }
}

/// `None` where it is silent. A member of release 0.1 that is asked reports no levels, but does report versions.
fn highest_level(overview: &OverviewResponse, member: &MemberOverview) -> Option<u32> {
    match overview.level {
        0 => member.vitals.as_ref().map(|vitals| if vitals.version.starts_with("0.1.") { 1 } else { 2 }),
        _ => Some(member.highest_level).filter(|highest| *highest != 0),
    }
}
