-- What belongs to one of the harness's own servers, apart from settings. Each row is a subject, the statement that makes
-- the fact true, and the one that makes it false. Databases whose names start with {prefix} are the run's.

select format('the role %I', rolname), format('create role %I', rolname),
       format('drop owned by %1$I; drop role %1$I', rolname)
from pg_authid

union all
select format('the role %I', rolname),
       format('alter role %I %ssuperuser %sinherit %screaterole %screatedb %slogin %sreplication %sbypassrls '
              'connection limit %s password %L valid until %L',
              rolname,
              case when not rolsuper then 'no' end, case when not rolinherit then 'no' end,
              case when not rolcreaterole then 'no' end, case when not rolcreatedb then 'no' end,
              case when not rolcanlogin then 'no' end, case when not rolreplication then 'no' end,
              case when not rolbypassrls then 'no' end,
              rolconnlimit, rolpassword, coalesce(to_char(rolvaliduntil at time zone 'UTC', 'YYYY-MM-DD HH24:MI:SS+00'), 'infinity')),
       ''
from pg_authid

union all
select format('the members of %s', roleid::regrole),
       format('grant %s to %s %s', roleid::regrole, member::regrole, case when admin_option then 'with admin option' end),
       format('revoke %s from %s', roleid::regrole, member::regrole)
from pg_auth_members

union all
select format('the database %I', datname),
       format('alter database %1$I owner to %2$s; alter database %1$I is_template %3$s connection limit %4$s allow_connections %5$s',
              datname, datdba::regrole, datistemplate::text, datconnlimit, datallowconn::text),
       ''
from pg_database
where not starts_with(datname, '{prefix}')

union all
select format('the privileges on the database %I', datname),
       format('grant %s on database %I to %s', privilege_type, datname, whom),
       format('revoke %s on database %I from %s cascade', privilege_type, datname, whom)
from pg_database,
     aclexplode(coalesce(datacl, acldefault('d', datdba))),
     coalesce(nullif(grantee, 0)::regrole::text, 'public') whom
where not starts_with(datname, '{prefix}')

union all
select format('the tablespace %I', spcname), '', format('drop tablespace %I', spcname)
from pg_tablespace

union all
select format('the replication slot %s', slot_name), '', format('select pg_drop_replication_slot(%L)', slot_name)
from pg_replication_slots
