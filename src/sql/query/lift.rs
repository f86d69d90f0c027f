//! Lifts the warehouses' clauses out of each SELECT, and puts them back as a marked ORDER BY.

use sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
use sqlparser::tokenizer::{Location, Token};

use super::clauses::{self, Clauses, SampleSize, Top};
use super::respell::respell;
use super::{SAMPLE_ID_MARK, Sample};
use crate::error::{Result, invalid};
use crate::sql::Dialect;
use crate::sql::cursor::{Cursor, starts_with};
use crate::sql::tokens::Node;

pub struct Lifter {
    dialect: Dialect,
    end: Location,
    samples: u64,
    pub has_top: bool,
}

/// What was lifted from one SELECT, or from the end of a set operation.
#[derive(Default)]
struct Lifted {
    top: Option<Top>,
    sample: Option<(Sample, Vec<Node>)>,
    order: Option<Vec<Node>>,
    sort: Option<Vec<Node>>,
    distribute: Option<Vec<Node>>,
    cluster: Option<Vec<Node>>,
    /// LIMIT and OFFSET, as written.
    limits: Vec<Node>,
}

impl Lifter {
    pub fn new(dialect: Dialect, end: Location) -> Self {
        Self { dialect, end, samples: 0, has_top: false }
    }

    pub fn lift(&mut self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        for node in &mut nodes {
            if let Node::Group(group) = node {
                group.nodes = self.lift(std::mem::take(&mut group.nodes))?;
            }
        }
        let nodes = self.table_samples(respell(nodes))?;
        let is_query = nodes.iter().any(|node| node.is("select")) || self.cursor(&nodes).at_query();
        if !is_query {
            return Ok(nodes);
        }
        let (mut lifted, mut rest) = (Vec::new(), nodes.as_slice());
        while let Some(at) = (1..rest.len())
            .find(|&at| rest[at].is("union|intersect|except|minus") && *rest[at - 1].token() != Token::Mul)
        {
            let (body, clauses) = self.split(&rest[..at])?;
            lifted.extend(enclose(body, clauses)?);
            let length = 1 + rest[at + 1..].iter().take_while(|node| node.is("all|distinct|by|name")).count();
            lifted.push(if rest[at].is("minus") { Node::keyword("except") } else { rest[at].clone() });
            lifted.extend_from_slice(&rest[at + 1..at + length]);
            rest = &rest[at + length..];
        }
        let (mut body, mut clauses) = self.split(rest)?;
        if !lifted.is_empty() {
            // TOP and SAMPLE belong to the last SELECT; the clauses after it, to the whole set operation.
            let fetched = clauses.top.filter(|_| rest.iter().any(|node| node.is("fetch")));
            let own = Lifted {
                top: clauses.top.take().filter(|_| fetched.is_none()),
                sample: clauses.sample.take(),
                ..Lifted::default()
            };
            (body, clauses.top) = (enclose(body, own)?, fetched);
        }
        Ok([lifted, body, clauses.into_nodes()?].concat())
    }

    fn cursor<'a>(&self, nodes: &'a [Node]) -> Cursor<'a> {
        Cursor::new(nodes, self.end, self.dialect)
    }

    /// Separates one SELECT's own text from its clauses.
    fn split(&mut self, nodes: &[Node]) -> Result<(Vec<Node>, Lifted)> {
        let (mut cursor, mut body, mut lifted) = (self.cursor(nodes), Vec::<Node>::new(), Lifted::default());
        let mut open_cases = 0;
        while let Some(node) = cursor.peek() {
            let follows = |words: &str| body.last().is_some_and(|last| last.is(words));
            let is_member = body.last().is_some_and(|last| *last.token() == Token::Period);
            open_cases += i32::from(node.is("case")) - i32::from(node.is("end") && open_cases > 0);
            if node.is("top") && follows("select|distinct|all") && cursor.rest.get(1).is_some_and(is_count) {
                cursor.next();
                (lifted.top, self.has_top) = (Some(clauses::top(&mut cursor)?), true);
            } else if node.is("top")
                && !follows("as")
                && !(follows("select") && cursor.rest.get(1).is_some_and(|next| *next.token() == Token::Minus))
            {
                // sqlparser reserves the word, which is only a name here.
                body.extend(cursor.next().map(|_| Node::name("top")));
            } else if is_member || open_cases > 0 || !starts_clause(cursor.rest) {
                body.extend(cursor.next().cloned());
            } else if cursor.eat("sample") {
                self.samples += 1;
                lifted.sample = Some(clauses::sample(&mut cursor, self.samples)?);
            } else if cursor.eat("fetch first|next") {
                let one = Top { size: SampleSize::Rows(1), with_ties: false };
                lifted.top = Some(if cursor.eat("row|rows") { one } else { clauses::top(&mut cursor)? });
                cursor.eat("only");
            } else {
                lifted.take_list(&mut cursor)?;
            }
        }
        if lifted.sample.is_some() {
            body = mark_sample_ids(body);
            lifted.order = lifted.order.map(mark_sample_ids);
        }
        Ok((body, lifted))
    }

    /// Turns `t TABLESAMPLE (…) s` into `(SELECT * FROM t ORDER BY mark) s`.
    fn table_samples(&self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        while let Some(at) = nodes.iter().position(|node| node.is("tablesample")) {
            let mut cursor = self.cursor(&nodes[at + 1..]);
            let (sample, columns) = clauses::table_sample(&mut cursor)?;
            let is_alias = |node: &Node| matches!(node.token(), Token::Word(word) if !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword));
            let has_alias = cursor.at("as") || cursor.peek().is_some_and(is_alias);
            let end = nodes.len() - cursor.rest.len();
            let start = nodes[..at]
                .iter()
                .rposition(|node| node.is("from|join") || *node.token() == Token::Comma)
                .map_or(0, |at| at + 1);
            let table = &nodes[start..at];
            let Some(name) = table.last().cloned() else { return Err(nodes[at].error("TABLESAMPLE follows a table")) };
            let mark = Clauses { table_sample: Some(sample), ..Clauses::default() }.mark()?;
            let select = [Node::keyword("select"), Node::of(Token::Mul), Node::keyword("from")];
            let inner = [&select, table, &order_by(vec![mark, columns])].concat();
            nodes.splice(start..end, [Node::parenthesized(inner)].into_iter().chain((!has_alias).then_some(name)));
        }
        Ok(nodes)
    }
}

fn is_count(node: &Node) -> bool {
    matches!(node.inside().and_then(<[Node]>::first).unwrap_or(node).token(), Token::Number(..))
}

/// `sample`, `limit` and `offset` can also be names, so what follows them decides.
fn starts_clause(nodes: &[Node]) -> bool {
    let Some(next) = nodes.get(1) else { return false };
    let takes_value = matches!(next.token(), Token::Number(..) | Token::Placeholder(_));
    match nodes[0].word().unwrap_or_default() {
        "order" | "sort" | "distribute" | "cluster" => next.is("by"),
        "fetch" => next.is("first|next"),
        "sample" => takes_value || next.is("when|randomized") || starts_with(&nodes[1..], "with replacement"),
        "limit" | "offset" => takes_value || next.is("all|null") || next.inside().is_some(),
        _ => false,
    }
}

/// A branch of a set operation, in parentheses if it has clauses of its own.
fn enclose(mut body: Vec<Node>, clauses: Lifted) -> Result<Vec<Node>> {
    let clauses = clauses.into_nodes()?;
    if !clauses.is_empty() {
        // A WITH before the first SELECT serves every branch, so it stays outside.
        let select = body.split_off(body.iter().position(|node| node.is("select")).unwrap_or(0));
        body.push(Node::parenthesized([select, clauses].concat()));
    }
    Ok(body)
}

fn mark_sample_ids(nodes: Vec<Node>) -> Vec<Node> {
    let mut marked = Vec::<Node>::with_capacity(nodes.len());
    for mut node in nodes {
        let is_label = marked.last().is_some_and(|last| last.is("as") || *last.token() == Token::Period);
        if node.is("sampleid") && !is_label {
            marked.extend([Node::name(SAMPLE_ID_MARK), Node::parenthesized(Vec::new())]);
            continue;
        }
        if let Node::Group(group) = &mut node
            && !group.nodes.iter().any(|inner| inner.is("select"))
        {
            group.nodes = mark_sample_ids(std::mem::take(&mut group.nodes));
        }
        marked.push(node);
    }
    marked
}

fn order_by(lists: Vec<Vec<Node>>) -> Vec<Node> {
    let lists: Vec<_> = lists.into_iter().filter(|list| !list.is_empty()).collect();
    if lists.is_empty() {
        return Vec::new();
    }
    [vec![Node::keyword("order"), Node::keyword("by")], lists.join(&Node::of(Token::Comma))].concat()
}

impl Lifted {
    /// Takes one of the clauses that are a keyword and a list.
    fn take_list(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let start = cursor.rest;
        let name = cursor.next().and_then(Node::word).unwrap_or_default();
        cursor.eat("by");
        let list = cursor.until(starts_clause).to_vec();
        let slot = match name {
            "order" => &mut self.order,
            "sort" => &mut self.sort,
            "distribute" => &mut self.distribute,
            "cluster" => &mut self.cluster,
            _ => {
                self.limits.extend_from_slice(&start[..start.len() - cursor.rest.len()]);
                return Ok(());
            }
        };
        if list.is_empty() {
            return Err(cursor.expected("an expression"));
        }
        match slot.replace(list) {
            Some(_) => Err(start[0].error(format!("{} BY is given twice", name.to_uppercase()))),
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<()> {
        let clauses = [
            ("ORDER BY", &self.order),
            ("CLUSTER BY", &self.cluster),
            ("DISTRIBUTE BY", &self.distribute),
            ("SORT BY", &self.sort),
        ];
        let mut given = clauses.iter().filter(|(_, list)| list.is_some()).map(|(name, _)| *name);
        if let (Some(first @ ("ORDER BY" | "CLUSTER BY")), Some(second)) = (given.next(), given.next()) {
            invalid!("{first} and {second} cannot stand in the same query");
        }
        for (name, list) in &clauses[1..3] {
            if list.iter().flatten().any(|node| node.is("asc|desc|nulls")) {
                invalid!("{name} takes no ASC or DESC; write DISTRIBUTE BY a SORT BY a DESC");
            }
        }
        match (self.top.is_some(), self.sample.is_some(), self.limits.iter().any(|node| node.is("limit"))) {
            (true, true, _) => invalid!("TOP and SAMPLE cannot stand in the same SELECT; put one in a subquery"),
            (true, _, true) => invalid!("TOP and LIMIT cannot stand in the same SELECT"),
            _ => Ok(()),
        }
    }

    fn into_nodes(mut self) -> Result<Vec<Node>> {
        self.check()?;
        let reduces = self.sort.is_some() || self.distribute.is_some() || self.cluster.is_some();
        let distribute = self.distribute.or(self.cluster.clone()).unwrap_or_default();
        let keys = self.order.or(self.sort).or(self.cluster).unwrap_or_default();
        let top = match self.top {
            Some(Top { size: SampleSize::Rows(rows), with_ties }) if !with_ties || keys.is_empty() => {
                self.limits.splice(0..0, [Node::keyword("limit"), Node::of(Token::Number(rows.to_string(), false))]);
                None
            }
            Some(_) if reduces || !self.limits.is_empty() => {
                invalid!("PERCENT and WITH TIES go with ORDER BY alone, not with OFFSET or reducers")
            }
            other => other,
        };
        let (sample, stratum) = self.sample.unzip();
        let key_count = distribute.split(|node| *node.token() == Token::Comma).filter(|key| !key.is_empty()).count();
        let clauses = Clauses { sample, table_sample: None, top, reducer_keys: reduces.then_some(key_count) };
        let mark = if clauses == Clauses::default() { Vec::new() } else { clauses.mark()? };
        Ok([order_by(vec![mark, stratum.unwrap_or_default(), distribute, keys]), self.limits].concat())
    }
}
