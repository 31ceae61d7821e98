%% The broker's authentication backend. RabbitMQ's own tools need Erlang distribution or a plugin
%% with a port of its own, so the harness gives its orders as the names with which it logs in.
-module(atmostonce_login).
-export([user_login_authentication/2, user_login_authorization/2, check_vhost_access/3,
         check_resource_access/4, check_topic_access/4, state_can_expire/0, expiry_timestamp/1]).

user_login_authentication(Name, Properties) ->
    Password = list_to_binary(os:getenv("ATMOSTONCE_PASSWORD")),
    case proplists:get_value(password, Properties) of
        Password ->
            ok = obey(Name),
            %% An impersonator's messages may have any `user_id`, such as the program's own.
            {ok, {auth_user, Name, [impersonator], none}};
        _ ->
            {refused, "wrong password", []}
    end.

obey(<<"add ", Host/binary>>) ->
    rabbit_vhost:add(Host, <<"atmostonce">>);
obey(<<"remove ", Host/binary>>) ->
    %% No trial uses that name again, so none need wait for this.
    spawn(fun() -> rabbit_vhost:delete(Host, <<"atmostonce">>) end),
    ok;
obey(_) ->
    ok.

user_login_authorization(_, _) -> {ok, none}.
check_vhost_access(_, _, _) -> true.
check_resource_access(_, _, _, _) -> true.
check_topic_access(_, _, _, _) -> true.
state_can_expire() -> false.
expiry_timestamp(_) -> never.
