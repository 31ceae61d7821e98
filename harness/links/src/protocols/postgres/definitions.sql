-- The user's routines, views and operators, as the statements that would make them. Extensions' are left out.
-- The server's own objects have numbers below 16384.
with extensions as (
    select objid from pg_catalog.pg_depend where refclassid = 'pg_catalog.pg_extension'::regclass and deptype = 'e'
)
select pg_catalog.pg_get_functiondef(oid)
from pg_catalog.pg_proc
where oid >= 16384 and prokind <> 'a' and oid not in (table extensions)
union all
select pg_catalog.format('create view %I as %s', relname, pg_catalog.pg_get_viewdef(oid))
from pg_catalog.pg_class
where oid >= 16384 and relkind = 'v' and oid not in (table extensions)
union all
-- A policy runs with each read of its table, as a view's query does.
select pg_catalog.format('create view %s as %s', polrelid::regclass, pg_catalog.pg_get_expr(polqual, polrelid))
from pg_catalog.pg_policy
union all
select pg_catalog.format('create operator %s (function = %s)', oprname, oprcode)
from pg_catalog.pg_operator
where oid >= 16384 and oid not in (table extensions)
