//! Choosing the member to go on from, once a majority is lost.

use quorate_proto::quoratepb::SurveyResponse;

/// Why no recovery may begin. The numbers are places in the list of surveys.
#[derive(Debug, PartialEq)]
pub enum Hindrance {
    /// It is of another cluster than the first.
    TwoClusters(usize),
    /// It reaches a majority.
    Majority(usize),
    /// The member of this name has survived too, and may hold more.
    Unasked(String),
}

/// Its place among `surveys`, which are of members that hold data. `None` if there are none.
pub fn most_advanced(surveys: &[&SurveyResponse]) -> Result<Option<usize>, Hindrance> {
    for (place, survey) in surveys.iter().enumerate() {
        if survey.birth != surveys[0].birth {
            return Err(Hindrance::TwoClusters(place));
        }
        if survey.has_majority {
            return Err(Hindrance::Majority(place));
        }
        if let Some(name) = survey.survivors.iter().find(|name| surveys.iter().all(|it| it.name != **name)) {
            return Err(Hindrance::Unasked(name.clone()));
        }
    }
    Ok((0..surveys.len()).max_by_key(|place| (surveys[*place].log_term, surveys[*place].log_index)))
}
