//! The functions that a random program calls: searches, iterators, and a step of a position that lives in a structure.

use super::program::{Scope, Writer};

impl Writer {
    /// Adds a function, and gives what to call. It is in this file or another, and may be called through a pointer.
    fn helper(&mut self, returns: &str, parameters: &str, body: &str) -> String {
        let name = format!("NAME({}_{})", self.fresh("find"), self.seed);
        let head = format!("__attribute__((noinline)) {returns} {name}(struct world *w{parameters})");
        match self.dice.below(4) {
            0 | 1 => self.helpers += &format!("{head};\n#ifdef OTHER_FILE\n{head} {{\n{body}}}\n#endif\n"),
            2 => self.helpers += &format!("static {head} {{\n{body}}}\n"),
            _ => {
                let pointer = format!("NAME({}_{})", self.fresh("pointer"), self.seed);
                self.helpers += &format!(
                    "#ifdef THIS_FILE\nstatic {head} {{\n{body}}}\n__typeof__({name}) *{pointer} = {name};\n#endif\n"
                );
                return pointer;
            }
        }
        name
    }

    /// Work on an index that a new function finds.
    pub fn call(&mut self, scope: &Scope) -> String {
        let (it, body) = (self.fresh("it"), self.search_body());
        let called = self.helper("long", ", long at, const u64 *key", &body);
        let depth = self.dice.pick(&[0, 1, 1]);
        let (at, key) = (self.index(scope, depth), self.read("key", scope, 0));
        let block = self.block(&scope.with_index(&it));
        format!("{{ u64 {it}key = {key}; long {it} = {called}(w, {at}, &{it}key);\n{block}}}\n")
    }

    /// The head of a loop over the nodes that a new iterator gives.
    pub fn iteration(&mut self, scope: &Scope) -> (String, Scope) {
        let effect = self.dice.pick(&["", "", "if (at % 64 == 9) remap();", "w->head += at % 3;"]);
        let found = self.dice.pick(&["R(w->maybe[at])", "R(w->flag[at]) ? R(w->risky_node[at]) : 0"]);
        let body = match self.dice.below(4) {
            0 | 1 => format!(
                "while (w->head < w->n) {{\nlong at = w->head++; {effect}\n\
                 struct node *node = {found};\nif (node) return node;\n}}\nreturn 0;\n"
            ),
            2 => format!(
                "for (;;) {{\nif (w->current) w->current = w->coming;\n\
                 else if (w->head < w->n) {{ long at = w->head++; {effect} w->current = {found}; }}\nelse return 0;\n\
                 if (w->current) return w->coming = R(w->current->other), w->current;\n}}\n"
            ),
            _ => format!(
                "while (!w->coming) {{\nif (w->head >= w->n) return 0;\nlong at = w->head++; {effect}\n\
                 w->coming = {found};\n}}\nstruct node *node = w->coming;\nw->coming = R(node->other);\nreturn node;\n"
            ),
        };
        let (node, next) = (self.fresh("node"), self.helper("struct node *", "", &body));
        let inside = scope.with_node(&node).with_index(format!("(long)R({node}->index)"));
        (
            format!(
                "w->head = 0, w->current = w->coming = 0;\nfor (struct node *{node}; ({node} = {next}(w));)"
            ),
            inside,
        )
    }

    fn search_body(&mut self) -> String {
        let effect = match self.dice.below(if self.tame { 1 } else { 6 }) {
            1 => "if (at & 1) remap();\n",
            2 => "SET(w->a[(at + 1) % N], (u32)at);\n",
            3 => "if (at == N - 1) at = opaque(at) % N;\n",
            _ => "",
        };
        let search = self.dice.pick(&[
            "return R(w->d[R(w->c[mix(*key) % N])]);",
            "return R(w->flag[at]) ? R(w->c[R(w->risky_index[at])]) : at;",
            "for (struct node *node = R(w->maybe[at]); node; node = R(node->other))\n\
             if (R(node->index) & 1) return R(R(node->payload)->index);\nreturn at;",
            "struct node *node = R(w->ptr[at]); long found = 0;\n\
             while (node) { found = R(node->index); node = R(node->value) < *key >> 20 ? R(node->next) : R(node->other); }\n\
             return found;",
            "long low = 0;\n\
             for (long count = N; count > 1; count -= count / 2) low += R(w->row[low + count / 2]) < at ? count / 2 : 0;\n\
             return low;",
            "long low = 0, high = w->n;\n\
             while (low < high) { long middle = (low + high) / 2; if (R(w->real[middle]) < at) low = middle + 1; else high = middle; }\n\
             return low;",
            "for (long probe = 0; probe < w->m; probe++) if (R(w->flag[at = (at * 5 + 1) % N]) > 3) break;\nreturn at;",
            "return R(w->d[R(w->c[w->head++])]);",
            "return !__builtin_memcmp((R(w->key[at]) ? w->key + at : key), key, 8 - w->step) ? 0 : R(w->d[at]);",
        ]);
        format!("{effect}{search}\n")
    }

    /// A loop that searches a tree, and uses each node on its way.
    pub fn descent(&mut self, scope: &Scope) -> String {
        let (node, first) = (self.fresh("node"), self.read("maybe", scope, 0));
        let inside = Scope { loops: scope.loops + 1, ..scope.with_node(&node) };
        let (block, left) = (self.block(&inside), self.dice.pick(&["sum & 2", "most & 1", "carried & 1"]));
        format!(
            "for (struct node *{node} = {first}; {node}; {node} = {left} ? R({node}->next) : R({node}->other)) {{\n{block}}}\n"
        )
    }
}
