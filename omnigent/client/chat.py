"""`chat`: a conversation with an agent."""

from argparse import Namespace

from omnigent.client import choosing, screen
from omnigent.client.connection import Connection, session_path
from omnigent.client.controller import Controller
from omnigent.core.text import clean


def main(server: Connection, options: Namespace) -> None:
    workspace = choosing.workspace_fields(server, options)
    agent = None if options.agent is None else choosing.find_agent(server, options.agent, options)
    session = choosing.session_to_continue(server, agent, options)
    model = {"model_override": clean(options.model)} if options.model else {}
    with Controller(server, screen.say) as chat:
        if session is None:
            agent = agent or choosing.last_used_agent(server)
            workspace = workspace or choosing.project_workspace(server, agent)
            chat.start(agent["id"], **workspace, **model)
        else:
            if model:
                server.call("PATCH", session_path(session["id"]), json=model)
            chat.join(session["id"])
        screen.interact(chat, is_guest=False)
