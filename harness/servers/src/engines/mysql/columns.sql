select concat('`', replace(c.table_name, '`', '``'), '`'), c.table_name, c.column_name,
    concat('`', replace(c.column_name, '`', '``'), '`'),
    case when c.data_type in ('smallint', 'mediumint', 'int', 'bigint', 'decimal', 'float', 'double')
        or (c.data_type = 'tinyint' and c.column_type <> 'tinyint(1)') then 'number'
        when c.data_type = 'json' then 'json' else 'other' end,
    c.column_key = 'PRI', c.extra like '%auto_increment%'
from information_schema.columns c
join information_schema.tables t on t.table_schema = c.table_schema and t.table_name = c.table_name
where c.table_schema = database() and t.table_type = 'BASE TABLE'
order by c.table_name, c.ordinal_position
