-- The settings in `settings (target, name, value)` as facts: a subject, and the statements that set and reset each.
select format('the setting %s', name),
       format('alter %s set %s = %s', target, quoted, coalesce(literal, quote_literal(''))),
       format('alter %s reset %s', target, quoted)
from settings,
     format('"%s"', replace(name, '.', '"."')) quoted,
     -- These lists cannot be given back as one literal.
     lateral (select case
         when name ~ '^(search_path|temp_tablespaces|unix_socket_directories|.*_preload_libraries)$'
         then (select string_agg(quote_literal(btrim(part, ' "')), ', ') from unnest(string_to_array(value, ',')) part)
         else quote_literal(value)
     end) as written (literal)
