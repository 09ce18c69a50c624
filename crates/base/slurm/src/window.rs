//! Which release may follow which. A daemon reads the saved state, the database and the messages of only the last
//! few releases, and of no later one.

use std::iter::successors;

use crate::Version;

/// From the release that a cluster runs to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// At most another maintenance release.
    Same,
    /// An upgrade that keeps jobs and records.
    Up,
    /// The new daemons would refuse to start. It takes an upgrade to each release of `via` first.
    TooFar { via: Vec<Version> },
    /// Slurm has no way back.
    Down,
}

impl Version {
    /// The oldest release that this one understands: two before it, and three from 24.11.
    pub fn oldest_accepted(self) -> Self {
        let steps = if self >= Self::new(24, 11) { 3 } else { 2 };
        (0..steps).fold(self, |release, _| release.previous())
    }

    /// The release that wrote this number into its saved state. Its high byte counts releases.
    pub fn of_protocol(number: u16) -> Self {
        let (count, of_24_05) = (number.to_be_bytes()[0], 41);
        match count.checked_sub(of_24_05) {
            Some(since) => Self::new(24 + since / 2, if since % 2 == 0 { 5 } else { 11 }),
            None => (count..of_24_05).fold(Self::new(24, 5), |release, _| release.previous()),
        }
    }

    pub fn step_to(self, next: Self) -> Step {
        if next == self {
            return Step::Same;
        } else if next < self {
            return Step::Down;
        }
        let earlier = |release: &Self| Some(release.previous()).filter(|earlier| earlier < release);
        let between: Vec<_> = successors(Some(next), earlier).take_while(|release| *release > self).collect();
        // Each step goes as far as it can, which leaves the oldest releases out.
        let furthest =
            |from: &Self| between.iter().copied().find(|to| to > from && to.oldest_accepted() <= *from);
        let via: Vec<_> = successors(furthest(&self), furthest).filter(|release| *release != next).collect();
        if via.is_empty() { Step::Up } else { Step::TooFar { via } }
    }
}

impl Step {
    /// Such as `22.05 to 23.11 to 24.11`.
    pub fn path(from: Version, via: &[Version], to: Version) -> String {
        [&[from], via, &[to]].concat().iter().map(Version::to_string).collect::<Vec<_>>().join(" to ")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn step(from: &str, to: &str) -> Step {
        from.parse::<Version>().unwrap().step_to(to.parse().unwrap())
    }

    #[test]
    fn the_window_is_two_releases_and_three_from_24_11() {
        for (from, to) in [("20.11", "22.05"), ("22.05", "23.11"), ("23.02", "24.11"), ("24.11", "26.05")] {
            assert_eq!((step(from, to), step(to, from)), (Step::Up, Step::Down), "{from} to {to}");
        }
        assert_eq!(step("24.11.1", "24.11.5"), Step::Same);
    }

    #[test]
    fn a_longer_way_names_each_stop() {
        for path in [
            "22.05 to 23.11 to 24.05",
            "22.05 to 23.11 to 24.11",
            "22.05 to 23.11 to 25.05 to 26.05",
            "23.11 to 25.05 to 25.11",
            "24.11 to 26.05 to 26.11",
        ] {
            let (from, to) = (&path[..5], &path[path.len() - 5..]);
            let Step::TooFar { via } = step(from, to) else { panic!("{path}") };
            assert_eq!(Step::path(from.parse().unwrap(), &via, to.parse().unwrap()), path);
        }
    }

    #[test]
    fn a_protocol_number_tells_its_release() {
        let releases = [34, 38, 40, 42, 45].map(|count| Version::of_protocol(count << 8).to_string());
        assert_eq!(releases, ["19.05", "22.05", "23.11", "24.11", "26.05"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_step_of_a_path_is_inside_the_window(from in (10..40u8, 1..=12u8), to in (10..40u8, 1..=12u8)) {
            let (from, to) = (Version::new(from.0, from.1), Version::new(to.0, to.1));
            match from.step_to(to) {
                Step::TooFar { via } => {
                    let path = [&[from], &via[..], &[to]].concat();
                    prop_assert!(path.windows(2).all(|pair| pair[1].accepts_node(pair[0])));
                    prop_assert!(!to.accepts_node(from));
                }
                step => prop_assert_eq!(step != Step::Down, to.accepts_node(from)),
            }
        }
    }
}
