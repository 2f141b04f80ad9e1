-- Each row is a remedy, the gravest first.
-- $1 is the list of tables, or null; $2 the functions that are accepted; $3 whether the tool may write.
with recursive
  -- A query can become any of these, with set_config('role', ...).
  roles as (select * from pg_roles where pg_has_role(session_user, oid, 'MEMBER')),
  grantees(oid, name) as (select oid, quote_ident(rolname) from roles union all select 0, 'PUBLIC'),
  listed(name, oid) as (select name, to_regclass(name)::oid from unnest($1) name),
  -- A table shows the rows of its partitions anyway.
  allowed(oid) as (
    select oid from listed where oid is not null
    union select inhrelid from pg_inherits join allowed on inhparent = allowed.oid),
  grants as (
    select c.oid, c.relkind, c.relnamespace, grantees.name as grantee, acl.privilege_type
    from pg_class c
    cross join lateral (
      select coalesce(c.relacl, acldefault((case c.relkind when 'S' then 's' else 'r' end)::"char", c.relowner))
      union all select attacl from pg_attribute where attrelid = c.oid and attacl is not null and not attisdropped
    ) lists(list)
    cross join aclexplode(list) acl
    join grantees on grantees.oid = acl.grantee
    where c.relkind in ('r', 'p', 'v', 'm', 'f', 'S')
      and (c.relnamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        or c.relname in ('pg_statistic', 'pg_statistic_ext_data', 'pg_authid', 'pg_shadow', 'pg_largeobject')))

select 1, format('-- %I is a superuser, whom no privilege binds. Connect as a role made with: CREATE ROLE muster LOGIN '
    'PASSWORD ''...''; GRANT SELECT ON %s TO muster;', rolname, coalesce(array_to_string($1, ', '), 'ALL TABLES IN SCHEMA public'))
from roles where rolname = session_user and rolsuper

union select 2, case when rolname = session_user then format('ALTER ROLE %I NOREPLICATION;', rolname)
    else format('REVOKE %I FROM %I; -- or from the role through which it has it', rolname, session_user) end
from roles
where rolsuper or rolreplication
  or (rolname like 'pg\_%' and rolname <> 'pg_database_owner' and ($1 is not null
    or rolname not in ('pg_read_all_data', 'pg_write_all_data', 'pg_read_all_settings', 'pg_read_all_stats')))

union select 3, case when oid is null then format('-- `tables` lists %s, which the database does not have', name)
    else format('GRANT SELECT ON %s TO %I;', oid::regclass, session_user) end
from listed
where oid is null or not (has_any_column_privilege(oid, 'SELECT')
  or ($3 and (has_any_column_privilege(oid, 'INSERT, UPDATE') or has_table_privilege(oid, 'DELETE'))))

union select 3, format('REVOKE ALL ON %s FROM %s; -- or add it to `tables`', oid::regclass, grantee)
from grants
where $1 is not null and relkind <> 'S' and oid not in (select oid from allowed)
  and (privilege_type = 'SELECT' or ($3 and privilege_type in ('INSERT', 'UPDATE', 'DELETE')))

-- No rollback undoes a change to a sequence, and before version 16 a query can make its transaction writable.
union select 3, format('REVOKE USAGE, UPDATE ON SEQUENCE %s FROM %s;', oid::regclass, grantee)
from grants
where not $3 and relkind = 'S' and privilege_type in ('USAGE', 'UPDATE')
  and current_setting('server_version_num')::int < 160000

-- SELECT INTO makes a table.
union select 3, format('REVOKE CREATE ON SCHEMA %I FROM %s;', nspname, grantees.name)
from pg_namespace
cross join aclexplode(coalesce(nspacl, acldefault('n', nspowner))) acl
join grantees on grantees.oid = acl.grantee
where $3 and $1 is not null and privilege_type = 'CREATE' and nspname not like 'pg\_%'

union select 3, format('REVOKE EXECUTE ON FUNCTION %s FROM %s; -- or add %s to `functions`',
    p.oid::regprocedure, grantees.name, p.proname)
from pg_proc p
join pg_language l on l.oid = p.prolang
cross join aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) acl
join grantees on grantees.oid = acl.grantee
where p.prokind = 'f' and p.prorettype not in ('trigger'::regtype, 'event_trigger'::regtype)
  and (
    -- It runs with its owner's privileges.
    (p.prosecdef and $1 is not null)
    -- It can do whatever the server's account can: plpython3u and its like.
    or (l.lanispl and not l.lanpltrusted)
    -- It connects to somewhere, outside the transaction.
    or (p.probin ~ '(^|/)(dblink|http|pg_net|pg_background|pg_cron)$' and p.prorettype <> 'fdw_handler'::regtype)
    -- PostgreSQL or an extension keeps it from ordinary roles: pg_read_file and its like.
    or (p.proacl is not null and p.oid in (
      select objoid from pg_init_privs
      where classoid = 'pg_proc'::regclass and not exists (select from aclexplode(initprivs) where grantee = 0))))
  and p.proname <> all ($2)
  and exists (select from roles where has_schema_privilege(roles.oid, p.pronamespace, 'USAGE'))

order by 1, 2
