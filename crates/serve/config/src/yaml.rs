//! A YAML or JSON document as a tree that remembers lines and leaves scalars as they were written.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

/// These limits are far beyond any real file, and bound what nesting and aliases can cost.
const MAX_DEPTH: usize = 16;
const MAX_WEIGHT: usize = 4 << 20;
/// What a node weighs besides its text, which makes the weight about its bytes in memory.
const NODE_WEIGHT: usize = 256;

#[derive(Clone)]
pub(crate) enum Node {
    Null,
    Scalar(String),
    Sequence(Vec<Node>),
    /// In order of precedence, lowest first.
    Mapping(Vec<Field>),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) value: Node,
}

pub(crate) struct SyntaxError {
    pub(crate) line: usize,
    pub(crate) problem: String,
}

/// The fields of the mapping that the text consists of.
pub(crate) fn parse(text: &str) -> Result<Vec<Field>, SyntaxError> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), weight: 0, line: 1 };
    let mut document = None;
    loop {
        let event = reader.next_event()?;
        let line = reader.line;
        let problem = match event {
            Event::StreamEnd => return Ok(document.unwrap_or_default()),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => continue,
            event => match reader.node(event, 0)? {
                Node::Null => continue,
                Node::Mapping(fields) if document.is_none() => {
                    document = Some(fields);
                    continue;
                }
                Node::Mapping(_) => "a second document begins; remove the `---` before it",
                _ => "expected lines of the form `key: value`",
            },
        };
        return Err(SyntaxError { line, problem: problem.to_owned() });
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node with its weight.
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    fn next_event(&mut self) -> Result<Event<'a>, SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                Err(SyntaxError { line: error.marker().line(), problem: error.info().into() })
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn node(&mut self, first: Event<'a>, depth: usize) -> Result<Node, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(self.error("values are nested too deeply"));
        }
        let weight_before = self.weight;
        let (node, anchor, weight) = match first {
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if is_null(&text) => (Node::Null, anchor, 0),
            Event::Scalar(text, _, anchor, _) => (Node::Scalar(text.to_string()), anchor, text.len()),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor, 0),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor, 0),
            Event::Alias(anchor) => match self.anchors.get(&anchor) {
                Some((node, weight)) => (node.clone(), 0, *weight),
                None => return Err(self.error("an alias refers to the value that holds it")),
            },
            _ => return Err(self.error("expected a value")),
        };
        self.weight += NODE_WEIGHT + weight;
        if self.weight > MAX_WEIGHT {
            return Err(self.error("there are too many values"));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.weight - weight_before));
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next_event()? {
                Event::SequenceEnd => return Ok(Node::Sequence(items)),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        let mut fields = Vec::new();
        loop {
            let event = self.next_event()?;
            if event == Event::MappingEnd {
                return Ok(Node::Mapping(fields));
            }
            let line = self.line;
            let Node::Scalar(key) = self.node(event, depth + 1)? else {
                return Err(self.error("expected a name as the key"));
            };
            let event = self.next_event()?;
            match self.node(event, depth + 1)? {
                Node::Sequence(sources) if key == "<<" => {
                    sources.into_iter().try_for_each(|source| self.merge(source, &mut fields))?;
                }
                source if key == "<<" => self.merge(source, &mut fields)?,
                value => fields.push(Field { key, line, value }),
            }
        }
    }

    fn merge(&self, source: Node, fields: &mut Vec<Field>) -> Result<(), SyntaxError> {
        let Node::Mapping(merged) = source else {
            return Err(self.error("`<<` merges only mappings"));
        };
        fields.splice(..0, merged);
        Ok(())
    }

    fn error(&self, problem: &str) -> SyntaxError {
        SyntaxError { line: self.line, problem: problem.to_owned() }
    }
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}
