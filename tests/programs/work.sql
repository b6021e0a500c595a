create table numbers (n integer primary key, word text);
with recursive up(n) as (select 1 union all select n + 1 from up where n < 5000) insert into numbers select n, 'w' || (n * 7919 % 211) from up;
create index by_word on numbers (word);
select word, count(*), sum(n), max(n) from numbers group by word order by 3 desc, 1 limit 20;
select a.n, rank() over (order by a.word, a.n) from numbers a join numbers b on a.n = b.n * 3 where b.word like 'w1_' order by 1 limit 20;
