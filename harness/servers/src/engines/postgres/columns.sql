select format('%I.%I', n.nspname, c.relname), c.relname, a.attname,
    format(case when t.typcategory = 'A' then 'pg_catalog.to_json(%I)' when t.typname = 'money' then '%I::numeric'
        else '%I' end, a.attname),
    case when t.typcategory = 'N' then 'number' when t.typcategory = 'A' or t.typname in ('json', 'jsonb')
        then 'json' else 'other' end,
    exists (select from pg_catalog.pg_index i
        where i.indrelid = c.oid and i.indisprimary and a.attnum = any (i.indkey))::int,
    (a.attidentity <> '' or exists (select from pg_catalog.pg_attrdef d where d.adrelid = c.oid
        and d.adnum = a.attnum and pg_catalog.pg_get_expr(d.adbin, d.adrelid) like 'nextval(%'))::int
from pg_catalog.pg_class c
join pg_catalog.pg_namespace n on n.oid = c.relnamespace
join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
join pg_catalog.pg_type t on t.oid = a.atttypid
where c.relkind in ('r', 'p') and not c.relispartition and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
    and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
order by c.oid, a.attnum
