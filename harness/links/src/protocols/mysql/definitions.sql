-- The user's routines, whose code only SHOW CREATE gives exactly, and views.
select routine_type, routine_name, null from information_schema.routines where routine_schema = database()
union all
select 'VIEW', table_name, view_definition from information_schema.views where table_schema = database()
