//! The kinds of loop in a random program.

use super::program::{Scope, Writer};

impl Writer {
    /// A loop, long if it is outermost and short if not.
    pub fn a_loop(&mut self, outer: &Scope) -> String {
        let scope = Scope { loops: outer.loops + 1, ..outer.clone() };
        let (head, inside) = match self.dice.below(if self.tame { 6 } else { 11 }) {
            0..=2 if outer.loops > 0 => self.row(outer, &scope),
            3 if outer.loops > 0 => return self.list(outer, &scope),
            0..=4 => self.counted(&scope),
            5 => self.by_pointer(&scope),
            6 => self.until_sentinel(&scope),
            7 if outer.loops == 0 => return self.search(&scope),
            7 | 8 => self.chain(outer, &scope),
            9 if outer.loops == 0 => return self.partition(&scope),
            10 if outer.loops == 0 => self.iteration(&scope),
            _ => self.counted(&scope),
        };
        let with_lists = outer.loops == 0 && self.dice.one_in(if self.tame { 4 } else { 12 });
        let body = if with_lists {
            self.list(&inside, &Scope { loops: 2, ..inside.clone() })
        } else {
            self.block(&inside)
        };
        format!("{head} {{\n{body}}}\n")
    }

    fn counted(&mut self, scope: &Scope) -> (String, Scope) {
        let i = self.fresh("i");
        let ty = self.dice.pick(&["long", "long", "int", "int", "unsigned", "size_t", "short"]);
        let n = if scope.loops > 1 { "m" } else { self.dice.pick(&["n", "n", "n", "w->n", "500"]) };
        let n = if scope.loops == 1 && self.recursion.is_some() { "n" } else { n };
        let head = match self.dice.below(12) {
            0 => format!("{ty} {i} = {n}; {i}-- > 0;"),
            1 | 2 => format!("long {i} = {n} - 1; {i} >= 0; {i}--"),
            3 => format!("{ty} {i} = 0; {i} < {n}; {i} += step"),
            4 => format!("int {i} = {n}; {i} > 0; {i} -= 3"),
            5 => format!("{ty} {i} = 1; {i} <= {n}; {i} += 2"),
            6 => format!("{ty} {i} = 0; {i} != {n}; {i}++"),
            7 => format!("u8 {i} = 200; {i} != (u8)(200 + {n}); {i}++"),
            8 if !self.tame => format!("long {i} = 0; {i} < {n}; {i} += 1 + (sum & 1)"),
            _ => format!("{ty} {i} = 0; {i} < {n}; {i}++"),
        };
        (format!("for ({head})"), scope.with_index(format!("(long){i}")))
    }

    /// An array that stays where it is while a pointer walks it, and its elements' type.
    fn walkable(&mut self) -> (String, &'static str) {
        let arrays = [("c", "u16"), ("d", "long"), ("queue", "u32"), ("a", "u32"), ("b", "int")];
        let (name, ty) = self.dice.pick(&arrays[..if self.reallocates { 3 } else { 5 }]);
        (self.array(name), ty)
    }

    fn by_pointer(&mut self, scope: &Scope) -> (String, Scope) {
        let (p, (array, ty)) = (self.fresh("p"), self.walkable());
        let n = if scope.loops > 1 { "m" } else { "n" };
        let (head, index) = match self.dice.below(3) {
            0 => (format!("{ty} *{p} = {array} + {n}; {p} > {array}; {p}--"), format!("(long)R({p}[-1])")),
            _ => (
                format!("{ty} *{p} = {array}, *end = {p} + {n}; {p} != end; {p}++"),
                format!("(long)R(*{p})"),
            ),
        };
        (format!("for ({head})"), scope.with_index(index))
    }

    /// A short loop that starts where the loop around it says.
    fn row(&mut self, outer: &Scope, scope: &Scope) -> (String, Scope) {
        let (j, depth) = (self.fresh("j"), self.dice.pick(&[0, 0, 1]));
        let (at, row) = (self.index(outer, depth), self.array("row"));
        let head = match self.dice.below(5) {
            0 => format!("int {j} = R({row}[{at}]), end = R({row}[{at} + 1]); {j} < end; {j}++"),
            1 => format!("int {j} = R({row}[{at} + 1]), end = R({row}[{at}]); {j}-- > end;"),
            2 => format!("long {j} = {at} / 2, end = {j} + m; {j} < end; {j}++"),
            3 => {
                let head =
                    format!("u32 *{j} = R({}[{at}]), *end = {j} + m; {j} < end; {j}++", self.array("jagged"));
                return (format!("for ({head})"), scope.with_index(format!("(long)R(*{j})")));
            }
            _ => format!("long {j}at = {at}, {j} = R({row}[{j}at]); {j} < R({row}[{j}at + 1]); {j}++"),
        };
        (format!("for ({head})"), scope.with_index(format!("(long){j}")))
    }

    fn until_sentinel(&mut self, scope: &Scope) -> (String, Scope) {
        let (i, maybe) = (self.fresh("i"), self.array("maybe"));
        let array = self.dice.pick(&[self.array("a"), self.array("b")]);
        match self.dice.below(4) {
            _ if scope.loops > 1 => {
                let (start, flag) = (self.index(scope, 1), self.array("divisor"));
                (
                    format!(
                        "for (long {i} = {start}, k = 0; R({flag}[{i}]) > 0 && k < 9; {i} = ({i} + 1) % N, k++)"
                    ),
                    scope.with_index(i),
                )
            }
            0 => (
                format!("for (struct node **{i} = {maybe}; R(*{i}); {i}++)"),
                scope.with_node(format!("R(*{i})")).with_index(format!("(long)R(R(*{i})->index)")),
            ),
            1 => (format!("for (long {i} = n + 30; R({array}[{i}]) != stop; {i}--)"), scope.with_index(i)),
            // The bound promises far more than there is.
            2 => (
                format!("for (long {i} = 0; {i} < 1000000 && R({array}[{i}]) != stop; {i}++)"),
                scope.with_index(i),
            ),
            _ => (format!("for (long {i} = 0; R({array}[{i}]) != stop; {i}++)"), scope.with_index(i)),
        }
    }

    fn chain(&mut self, outer: &Scope, scope: &Scope) -> (String, Scope) {
        let (node, first) = (self.fresh("node"), self.read("maybe", outer, 1));
        let link = if outer.loops > 0 { "other" } else { "next" };
        let inside = scope.with_node(&node).with_index(format!("(long)R({node}->index)"));
        (format!("for (struct node *{node} = {first}; {node}; {node} = R({node}->{link}))"), inside)
    }

    /// One of many short lists, linked by pointers or by indices. A link may be written just before its walk.
    fn list(&mut self, outer: &Scope, scope: &Scope) -> String {
        let (link, at) = (self.fresh("link"), self.index(outer, 0));
        let (place, (head, inside)) = if self.dice.one_in(2) {
            (format!("{}[{at}].other", self.array("nodes")), self.chain(outer, scope))
        } else {
            let (array, first) = (self.dice.pick(&[self.array("c"), self.array("d")]), self.index(outer, 1));
            let head =
                format!("for (u64 {link} = {first}; {link} > 3; {link} = R({array}[{link}]) * {link} / N)");
            (format!("{array}[{at}]"), (head, scope.with_index(format!("(long){link}"))))
        };
        let cut = if self.dice.one_in(4) {
            format!("SET({place}, (__typeof__({place}))0);\n")
        } else {
            String::new()
        };
        format!("{cut}{head} {{\n{}}}\n", self.block(&inside))
    }

    /// A search that meets wild pointers or indices on its way, and uses the one that it finds.
    pub fn lookup(&mut self, scope: &Scope) -> String {
        let (at, it) = (self.fresh("at"), self.fresh("it"));
        let (head, found, inside, keep) = if self.dice.one_in(2) {
            let first = self.read("maybe", scope, 0);
            let head = format!(
                "for (struct node *{at} = {first}; {at}; {at} = R({at}->other)) {{\n\
                 struct node *{it} = R({at}->payload);"
            );
            let inside = scope.with_node(&it).with_index(format!("(long)R({it}->index)"));
            (head, format!("R({at}->index) & 1"), inside, "last")
        } else {
            let (first, risky) = (self.index(scope, 1), self.array("risky_index"));
            let head = format!(
                "for (long {at} = {first} / 2, end = {at} + m; {at} < end; {at}++) {{\n\
                 long {it} = R({risky}[{at}]);"
            );
            (head, format!("R({}[{at}]) > 1", self.array("flag")), scope.with_index(&it), "carried")
        };
        let keep = if self.dice.one_in(2) { format!("{keep} = {it};") } else { String::new() };
        format!("{head} if ({found}) {{\n{}{keep} break; }}\n}}\n", self.block(&inside))
    }

    /// A loop that looks again at a place into which it has put another element.
    fn partition(&mut self, scope: &Scope) -> String {
        let (at, from, it) = (self.fresh("at"), self.fresh("from"), self.fresh("it"));
        let (array, flag) = (self.dice.pick(&[self.array("a"), self.array("b")]), self.array("flag"));
        let (first, more, next) =
            self.dice.pick(&[("n / 2", "< n", "++"), ("n - 1", "> n / 2", "--"), ("0", "< n", "++")]);
        let block = self.block(&scope.with_index(&it));
        format!(
            "for (long {at} = 0, {from} = {first}; {at} < n / 2 && {from} {more};) {{\n\
             long {it} = R({array}[{at}]);\n\
             if (R({flag}[{it}]) > 1) {at}++;\n\
             else {{ SET({array}[{at}], R({array}[{from}])); {from}{next}; }}\n{block}}}\n"
        )
    }

    /// A graph search, whose queue is written as it is read.
    fn search(&mut self, scope: &Scope) -> String {
        let (vertex, j) = (self.fresh("vertex"), self.fresh("j"));
        let (start, head, tail) = match self.dice.one_in(2) {
            true => ("long head = 0, tail = w->tail", "head", "tail"),
            false => ("w->head = 0", "w->head", "w->tail"),
        };
        let [queue, row, c, out] = ["queue", "row", "c", "out"].map(|name| self.array(name));
        let block = self.block(&scope.with_index(&vertex));
        format!(
            "for ({start}; {head} < {tail};) {{\n\
             long {vertex} = R({queue}[{head}++]) / 2;\n\
             for (int {j} = R({row}[{vertex}]); {j} < R({row}[{vertex} + 1]); {j}++) {{\n\
             u32 to = R({c}[{j}]);\n\
             if (R({out}[to]) < 3 && {tail} < n) {{ SET({out}[to], 3); SET({queue}[{tail}++], to); }}\n\
             }}\n{block}}}\n"
        )
    }
}
