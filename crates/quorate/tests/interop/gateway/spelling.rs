//! The many ways to write one request as JSON, and some ways to get it wrong.

use base64::{Engine, engine::general_purpose::*};
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// What a request means, however it is spelled.
#[derive(Clone)]
pub enum Field {
    Bytes(Vec<u8>),
    Integer(i64),
    Switch(bool),
    /// All of an enum's names, and the number of one.
    Choice(&'static [&'static str], usize),
    Message(Vec<(&'static str, Field)>),
    List(Vec<Field>),
    Absent,
}

pub fn spell(field: &Field, rng: &mut Rng) -> Value {
    match field {
        Field::Bytes(bytes) => {
            let alphabets = [STANDARD, STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD];
            rng.choice(&alphabets).unwrap().encode(bytes).into()
        }
        Field::Integer(number) => match rng.u8(..8) {
            0 if number.abs() < 1 << 32 => json!(*number as f64),
            1 if number.abs() < 1 << 32 => json!(format!("{number}e0")),
            ..5 => json!(number),
            _ => json!(number.to_string()),
        },
        Field::Switch(on) => json!(on),
        Field::Choice(names, number) if rng.bool() => json!(names[*number]),
        Field::Choice(_, number) => json!(number),
        Field::List(items) => items.iter().map(|item| spell(item, rng)).collect(),
        Field::Absent => Value::Null,
        Field::Message(fields) => {
            let mut members = Vec::new();
            for (name, field) in fields {
                if !matches!(field, Field::Absent) || rng.u8(..4) == 0 {
                    members.push((
                        if rng.bool() { camel_case(name) } else { name.to_string() },
                        spell(field, rng),
                    ));
                }
            }
            if rng.u8(..8) == 0 {
                members.push(("unknown".to_owned(), json!([{"}": null}, "\\\"{", 1.5])));
            }
            rng.shuffle(&mut members);
            Map::from_iter(members).into()
        }
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap().to_owned();
    words.fold(first, |text, word| text + &word[..1].to_uppercase() + &word[1..])
}

pub fn print(value: &Value, rng: &mut Rng) -> String {
    if rng.u8(..4) == 0 { format!("\n {value:#}\r\n") } else { value.to_string() }
}

/// Text that is not a request.
pub fn spoil(field: &Field, rng: &mut Rng) -> String {
    let Field::Message(fields) = field else { panic!("a request is a message") };
    let mut value = spell(field, rng);
    let text = value.to_string();
    let wrong = |field: &Field| match field {
        Field::Bytes(_) => vec![json!("not base64!"), json!("A"), json!(7), json!({})],
        Field::Integer(_) => {
            vec![json!("seven"), json!(""), json!(1.5), json!(true), json!(u64::MAX), json!([1])]
        }
        Field::Switch(_) => vec![json!("true"), json!(1)],
        Field::Choice(..) => vec![json!(true), json!(0.5), json!({})],
        Field::Message(_) => vec![json!("text"), json!([]), json!(0)],
        Field::List(_) => vec![json!({}), json!([null]), json!([[]])],
        Field::Absent => Vec::new(),
    };
    let faults: Vec<_> = fields
        .iter()
        .flat_map(|(name, field)| wrong(field).into_iter().map(move |value| (*name, value)))
        .collect();
    match (rng.u8(..6), rng.choice(faults)) {
        (0, _) => text[..rng.usize(1..text.len())].to_owned(),
        (1, _) => format!("{},}}", &text[..text.len() - 1]),
        (2, _) | (_, None) => {
            rng.choice(["null", "[]", "7 ", "\"text\"", "key=value", "{'key':1}", "}"]).unwrap().into()
        }
        (_, Some((name, wrong))) => {
            value.as_object_mut().unwrap().remove(&camel_case(name));
            value[name] = wrong;
            value.to_string()
        }
    }
}
