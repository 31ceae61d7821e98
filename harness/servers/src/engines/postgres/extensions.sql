-- Run by a superuser in a template on a user's server, and dropped once that is built. It lets the link's account have
-- the extensions that only a superuser may create: each is installed just before `CREATE EXTENSION IF NOT EXISTS` looks.
-- The routines are in `information_schema`, where a migration tool that insists on an empty database does not look.

create procedure information_schema.atmostonce_hand_over() language plpgsql as $$
declare
    command text;
begin
    for command in
        -- A dump fills an extension's own tables.
        select format('grant all on %s to {account}', relation::regclass)
        from pg_extension, unnest(extconfig) relation
        union
        -- With dblink, the server itself would connect to other databases.
        select format('revoke all on function %s from public', objid::regprocedure)
        from pg_depend join pg_extension on refobjid = pg_extension.oid
        where classid = 'pg_proc'::regclass and deptype = 'e' and extname = 'dblink'
        union
        -- Before Postgres 15 it is not the database owner's.
        select 'alter schema public owner to {account}'
        from pg_namespace
        where nspname = 'public' and pg_get_userbyid(nspowner) not in ('pg_database_owner', '{account}')
    loop
        execute command;
    end loop;
end
$$;

create function information_schema.atmostonce_install() returns event_trigger language plpgsql security definer as $$
declare
    pattern text := 'create\s+extension\s+if\s+not\s+exists\s+("[^"]+"|\w+)(?:\s+with)?(?:\s+schema\s+("[^"]+"|\w+))?';
    wanted record;
begin
    -- The statement below fires this trigger too.
    if current_setting('atmostonce.installing', true) = 'on' then
        return;
    end if;
    perform set_config('atmostonce.installing', 'on', true);
    for wanted in
        select name, parts[2] as place
        from regexp_matches(current_query(), pattern, 'gi') parts
        join pg_available_extensions on name = (parse_ident(parts[1]))[1]
        join pg_available_extension_versions using (name)
        where version = default_version and installed_version is null and superuser and not trusted
            and (parts[2] is null or to_regnamespace(parts[2]) is not null)
    loop
        execute format('create extension if not exists %I %s cascade', wanted.name, 'schema ' || wanted.place);
        if exists (select from pg_authid where xmin::text::int8 = txid_current() % 4294967296) then
            raise 'the extension % makes roles, which would stay on your server; leave out `url`', wanted.name;
        end if;
        call information_schema.atmostonce_hand_over();
    end loop;
    perform set_config('atmostonce.installing', 'off', true);
end
$$;

call information_schema.atmostonce_hand_over();

create event trigger atmostonce_install on ddl_command_start when tag in ('CREATE EXTENSION')
    execute function information_schema.atmostonce_install();
