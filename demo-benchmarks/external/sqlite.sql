-- Loads, indexes, joins, groups and sorts two tables of @rows rows.
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE purchase(id INTEGER PRIMARY KEY, customer INTEGER, amount INTEGER);
INSERT INTO customer
  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < @rows)
  SELECT i, printf('%08x', i * 2654435761 % 4294967296), i * i % 97 FROM n;
INSERT INTO purchase SELECT id, (id * id + 7919 * id) % 1000003 % @rows, id * 31 % 1000 FROM customer;
CREATE INDEX by_name ON customer(name);
CREATE INDEX by_customer ON purchase(customer);
SELECT region, count(*), sum(amount) FROM purchase JOIN customer ON customer.id = purchase.customer GROUP BY region;
UPDATE purchase SET amount = amount + 1 WHERE customer % 5 = 0;
SELECT name, sum(amount) AS total FROM customer JOIN purchase ON purchase.customer = customer.id
  GROUP BY name ORDER BY total DESC, name LIMIT 10;
