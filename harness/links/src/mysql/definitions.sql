-- The user's routines and views, as statements that would make them. Code that may not be read is taken to write.
select concat('create ', routine_type, ' `', routine_name, '` ', coalesce(routine_definition, 'execute commit'))
from information_schema.routines
where routine_schema = database()
union all
select concat('create view `', table_name, '` as ', view_definition)
from information_schema.views
where table_schema = database()
