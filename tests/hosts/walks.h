struct node { struct node *next, *left, *right; long value; };

long sum_list(const struct node *node);
long sum_tree(const struct node *node);
long gather(const struct node *nodes, const int *index, long n);
/* These two call each other once for each node, in calls that the optimiser makes jumps. */
long even_links(const struct node *node, long sum);
long odd_links(const struct node *node, long sum);
/* Calls `visit` at each node, which may walk again. */
long visit_list(const struct node *node, long (*visit)(const struct node *));
